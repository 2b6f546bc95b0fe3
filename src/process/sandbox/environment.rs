//! The environment variables of a sandboxed command.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::toolchains::{CACHE_VARIABLES, FILE_VARIABLES};
use crate::files::git::credentials_in;
use crate::files::secret::names_credential;

pub type Variables = BTreeMap<OsString, OsString>;

/// By name, or by a start that ends in `_`.
const PASSED: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_ TZ TERM COLORTERM NO_COLOR CI XDG_CONFIG_HOME \
    XDG_CACHE_HOME XDG_DATA_HOME CC CXX CFLAGS CXXFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH SDKROOT CUDA_HOME \
    CARGO_ RUSTUP_ RUSTFLAGS RUST_BACKTRACE GOPATH GOROOT GOFLAGS GOMODCACHE GOPROXY GOSUMDB GONOSUMDB GOPRIVATE \
    GOTOOLCHAIN CGO_ GOENV_ JAVA_HOME ANDROID_HOME SDKMAN_ DOTNET_ROOT NUGET_PACKAGES PYTHONPATH PYENV_ VIRTUAL_ENV \
    CONDA_PREFIX PIP_ UV_ NODE_PATH NODE_ENV NVM_ FNM_ VOLTA_HOME PNPM_HOME BUN_INSTALL COREPACK_ npm_config_ \
    NPM_CONFIG_ GEM_HOME GEM_PATH RBENV_ ASDF_ MISE_ LUA_PATH LUA_CPATH GIT_CONFIG_GLOBAL GIT_AUTHOR_ GIT_COMMITTER_";

/// Takes out all but what toolchains need, and the credentials from that.
pub fn narrow(env: &mut Variables) {
    let names = [PASSED, FILE_VARIABLES, CACHE_VARIABLES].map(str::split_whitespace);
    env.retain(|name, _| {
        let name = name.to_string_lossy();
        let is_listed = |listed: &str| listed == name || listed.ends_with('_') && name.starts_with(listed);
        let is_proxy = name.to_lowercase().ends_with("_proxy");
        names.clone().into_iter().flatten().any(is_listed) && !names_credential(&name) && !is_proxy
    });
    for value in env.values_mut() {
        for (user, _) in credentials_in(&value.to_string_lossy()) {
            *value = value.to_string_lossy().replace(&user, "//").into();
        }
    }
    // Otherwise any use of npm would ask for its registry.
    env.insert("npm_config_update_notifier".into(), "false".into());
    // Git's housekeeping goes on in the background, where it would be ended half done.
    let quiet = [
        ("COUNT", "2"),
        ("KEY_0", "maintenance.auto"),
        ("VALUE_0", "false"),
        ("KEY_1", "gc.auto"),
        ("VALUE_1", "0"),
    ];
    env.extend(quiet.map(|(name, value)| (format!("GIT_CONFIG_{name}").into(), value.into())));
}

/// Points programs at the proxy. With `has_loopback`, they reach loopback addresses without it.
pub fn add_proxy(env: &mut Variables, port: u16, has_loopback: bool) {
    let mut set = |name: &str, value: &str| env.insert(name.into(), value.into());
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        set(name, &format!("http://127.0.0.1:{port}"));
    }
    for name in ["NO_PROXY", "no_proxy"].into_iter().filter(|_| has_loopback) {
        set(name, "localhost,.localhost,127.0.0.1,::1,0.0.0.0");
    }
    set("NODE_USE_ENV_PROXY", "1");
    let java =
        ["http", "https"].map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
    set("GRADLE_OPTS", &java.join(" "));
    set("MAVEN_OPTS", &format!("{} -Daether.connector.http.useSystemProperties=true", java.join(" ")));
}
