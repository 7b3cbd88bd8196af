//! The process-wide rustls crypto provider.

/// Installs the provider. Call this before building an HTTP client; repeated calls have no effect.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
pub fn install_tls_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
