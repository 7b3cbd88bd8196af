//! The environment variables that a server inherits: what programs need to run, without credentials.

use std::env;
use std::ffi::OsString;

/// Compared in upper case.
const INHERITED: &str = "\
    PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE DISPLAY WAYLAND_DISPLAY LD_LIBRARY_PATH \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT \
    UV_NATIVE_TLS NPM_CONFIG_CAFILE \
    NVM_DIR VOLTA_HOME ASDF_DIR ASDF_DATA_DIR PYENV_ROOT PYENV_VERSION JAVA_HOME DOTNET_ROOT CARGO_HOME RUSTUP_HOME \
    NPM_CONFIG_CACHE NPM_CONFIG_PREFIX UV_CACHE_DIR DOCKER_HOST DOCKER_CONTEXT \
    APPDATA LOCALAPPDATA COMSPEC HOMEDRIVE HOMEPATH PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES \
    PROGRAMFILES(X86) SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR";
const PREFIXES: [&str; 2] = ["LC_", "XDG_"];
/// Inherited unless the URL contains credentials.
const MIRRORS: [&str; 4] = ["NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"];

pub(super) fn inherited_variables() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, value)| {
        let name = name.to_string_lossy().to_ascii_uppercase();
        INHERITED.split(' ').any(|known| known == name)
            || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || (MIRRORS.contains(&name.as_str()) && !value.to_string_lossy().contains('@'))
    })
}
