//! The HTTP client. Root certificates take milliseconds to load, so they wait for the first handshake.

use std::cell::OnceCell;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Url};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;

use crate::error::{Context, Result};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;

#[derive(Default)]
pub struct Http {
    roots: OnceCell<Arc<LazyRoots>>,
    /// The one that uses the environment's proxy, and the one that does not.
    clients: [OnceCell<Result<Client>>; 2],
}

impl Http {
    /// The shared client. It follows no redirect, so that a key never travels to another host.
    pub fn client(&self, direct: bool) -> Result<Client> {
        let build = || {
            let builder = if direct { self.builder()?.no_proxy() } else { self.builder()? };
            builder.build().context("cannot set up HTTP")
        };
        self.clients[usize::from(direct)].get_or_init(build).clone()
    }

    /// A client that follows a redirect only if it keeps the method and stays at the same origin.
    pub fn same_origin_client(&self) -> Result<Client> {
        let policy = reqwest::redirect::Policy::custom(|attempt| {
            let stays =
                attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
            let keeps_method = matches!(attempt.status().as_u16(), 307 | 308);
            if stays && keeps_method && attempt.previous().len() <= MAX_REDIRECTS {
                return attempt.follow();
            }
            let refusal =
                format!("it redirects to {}; if you trust that address, give it as the url", attempt.url());
            attempt.error(refusal)
        });
        self.builder()?.redirect(policy).build().context("cannot set up HTTP")
    }

    /// A client that connects to the URL's host only at these addresses, or through the environment's proxy.
    pub fn client_for(&self, url: &Url, addresses: &[SocketAddr]) -> Result<Client> {
        self.builder()?
            .resolve_to_addrs(url.host_str().unwrap_or_default(), addresses)
            .build()
            .context("cannot set up HTTP")
    }

    pub fn tls(&self) -> Result<ClientConfig> {
        let roots = self.roots.get_or_init(|| {
            Arc::new(LazyRoots { crypto: crypto_provider().into(), verifier: OnceLock::new() })
        });
        Ok(ClientConfig::builder_with_provider(roots.crypto.clone())
            .with_safe_default_protocol_versions()
            .context("cannot set up TLS")?
            .dangerous()
            .with_custom_certificate_verifier(roots.clone())
            .with_no_client_auth())
    }

    fn builder(&self) -> Result<ClientBuilder> {
        Ok(Client::builder()
            .tls_backend_preconfigured(self.tls()?)
            .user_agent(concat!("selkie/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT))
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds anywhere with only a C compiler"
)]
pub fn crypto_provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// Checks names and values. The error leaves the value out, because it may be a key.
pub fn headers<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> Result<HeaderMap> {
    let header = |(name, value): (&String, &String)| {
        let what = || format!("header {name:?}");
        let mut value = HeaderValue::from_str(value).context(what())?;
        value.set_sensitive(true);
        Ok((HeaderName::from_bytes(name.as_bytes()).context(what())?, value))
    };
    pairs.into_iter().map(header).collect()
}

/// The platform's own verifier, made when first needed.
#[derive(Debug)]
struct LazyRoots {
    crypto: Arc<CryptoProvider>,
    verifier: OnceLock<Result<Verifier, rustls::Error>>,
}

type Checked<T> = Result<T, rustls::Error>;

impl LazyRoots {
    fn verifier(&self) -> Checked<&Verifier> {
        self.verifier.get_or_init(|| Verifier::new(self.crypto.clone())).as_ref().map_err(Clone::clone)
    }
}

impl ServerCertVerifier for LazyRoots {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        self.verifier()?.verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        self.verifier()?.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        self.verifier()?.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto.signature_verification_algorithms.supported_schemes()
    }
}
