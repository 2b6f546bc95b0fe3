//! Logins to remote servers. rmcp speaks OAuth and refreshes tokens; this keeps them in a private file for each URL.

use std::path::PathBuf;

use rmcp::transport::auth::{
    AuthClient, AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result, fail};
use crate::folders::Folders;
use crate::{files, text};

const VERSION: u32 = 1;
const FAILED: &str = "the login";

/// An HTTP client that sends a fresh token with each request.
pub type Login = AuthClient<reqwest::Client>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    url: String,
    /// Where the browser is sent back to.
    redirect: String,
    /// For a server that does not let clients register themselves.
    client_id: Option<String>,
    client_secret: Option<String>,
    scope: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    url: String,
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

#[derive(Clone)]
struct TokenFile {
    path: PathBuf,
    url: String,
    client_secret: Option<String>,
}

/// The login that is stored for a server, if there is one.
pub async fn resume(url: &str, http: &reqwest::Client, folders: &Folders) -> Result<Option<Login>> {
    let mut file = TokenFile::of(url, folders);
    let Some(stored) = file.read()? else { return Ok(None) };
    file.client_secret.clone_from(&stored.client_secret);
    let mut manager = manager(url).await?;
    manager.set_credential_store(file);
    if !manager.initialize_from_store().await.context(FAILED)? {
        return Ok(None);
    }
    if let Some(secret) = stored.client_secret {
        let client = OAuthClientConfig::new(stored.credentials.client_id, url).with_client_secret(secret);
        manager.configure_client(client).context(FAILED)?;
    }
    Ok(Some(AuthClient::new(http.clone(), manager)))
}

/// Begins a login. The session has the address for the browser, and stores the tokens when it is given the answer.
pub async fn begin(request: Request, folders: &Folders) -> Result<AuthorizationSession> {
    let mut manager = manager(&request.url).await?;
    let metadata = manager.resolve_metadata().await.context("cannot find out how to log in")?.metadata;
    manager.set_metadata(metadata);
    let scopes = match &request.scope {
        Some(scope) => scope.split_whitespace().map(String::from).collect(),
        None => manager.select_initial_scopes(&[]).await,
    };
    // Left to register by itself, rmcp would not hand out the secret that a refresh needs.
    let (client_id, client_secret) = match request.client_id {
        Some(id) => (id, request.client_secret),
        None => {
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let registered = manager.register_client("Selkie", &request.redirect, &scopes).await;
            let client = registered.context(
                "it does not let Selkie register; if it has a login at all, give it an oauth.clientId",
            )?;
            (client.client_id, client.client_secret)
        }
    };
    let mut wanted =
        AuthorizationRequest::new(request.redirect).with_preregistered_client(client_id).with_scopes(scopes);
    if let Some(secret) = &client_secret {
        wanted = wanted.with_client_secret(secret);
    }
    manager.set_credential_store(TokenFile { client_secret, ..TokenFile::of(&request.url, folders) });
    AuthorizationSession::new(manager, wanted).await.map_err(|(_, error)| error).context(FAILED)
}

/// Returns whether there was a login.
pub fn forget(url: &str, folders: &Folders) -> Result<bool> {
    TokenFile::of(url, folders).remove()
}

async fn manager(url: &str) -> Result<AuthorizationManager> {
    // rmcp makes its own client, which keeps discovery away from private addresses and needs this default.
    let _ = crate::http::crypto_provider().install_default();
    AuthorizationManager::new(url).await.context(FAILED)
}

impl TokenFile {
    fn of(url: &str, folders: &Folders) -> Self {
        let path = folders.data.join("mcp-logins").join(text::digest(url.as_bytes())).with_extension("json");
        Self { path, url: url.into(), client_secret: None }
    }

    fn read(&self) -> Result<Option<Stored>> {
        let Some(bytes) = files::read_if_present(&self.path)?.filter(|bytes| !bytes.is_empty()) else {
            return Ok(None);
        };
        let path = self.path.display();
        match serde_json::from_slice::<Stored>(&bytes) {
            Ok(stored) if stored.version == VERSION => Ok(Some(stored)),
            // The parser's message could quote a token.
            _ => fail!("{path}: is damaged or from a newer Selkie; `selkie mcp login` replaces it"),
        }
    }

    fn write(&self, credentials: StoredCredentials) -> Result<()> {
        let (url, client_secret) = (self.url.clone(), self.client_secret.clone());
        let stored = Stored { version: VERSION, url, client_secret, credentials };
        // A file that is replaced keeps its permissions.
        files::open_private(&self.path)?;
        files::write(&self.path, &serde_json::to_vec_pretty(&stored).at(&self.path)?)
    }

    fn remove(&self) -> Result<bool> {
        if !self.path.exists() {
            return Ok(false);
        }
        std::fs::remove_file(&self.path).at(&self.path).map(|()| true)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let file = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&file)).await;
        outcome
            .unwrap_or(Err(Error::Interrupted))
            .map_err(|error| AuthError::InternalError(error.to_string()))
    }
}

#[async_trait::async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        self.blocking(|file| Ok(file.read()?.map(|stored| stored.credentials))).await
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.blocking(|file| file.write(credentials)).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.blocking(|file| file.remove().map(drop)).await
    }

    /// A refresh token may work only once, so two processes must not use it together.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        self.blocking(|file| {
            let path = file.path.with_extension("lock");
            let lock = files::open_private(&path)?;
            lock.lock().at(&path)?;
            Ok(Some(CredentialRefreshGuard::new(lock)))
        })
        .await
    }
}
