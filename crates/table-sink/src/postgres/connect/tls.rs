//! libpq's TLS parameters, as a configuration of rustls.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::verifier::Verifier;

/// From the weakest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    pub(super) const NAMED: [(&str, Self); 6] = [
        ("disable", Self::Disable),
        ("allow", Self::Prefer),
        ("prefer", Self::Prefer),
        ("require", Self::Require),
        ("verify-ca", Self::VerifyCa),
        ("verify-full", Self::VerifyFull),
    ];
}

#[derive(Debug, PartialEq)]
pub(super) enum Roots {
    System,
    File(PathBuf),
}

/// The files are read for each connection, and as in libpq need not exist.
pub(super) struct TlsSettings {
    pub(super) mode: SslMode,
    /// Whether the handshake starts without asking the server first.
    pub(super) direct: bool,
    pub(super) roots: Option<Roots>,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

impl TlsSettings {
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is light to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier::new(self.roots()?, self.mode == SslMode::VerifyFull, algorithms);
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| cause.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.certificate.as_deref().filter(|path| path.exists()) {
            Some(path) => builder
                .with_client_auth_cert(certificates("sslcert", path)?, self.private_key()?)
                .map_err(|cause| unusable("sslcert", path, cause, "a certificate of sslkey"))?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// Whom to trust, or `None` to take any certificate.
    fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>, String> {
        match &self.roots {
            Some(Roots::System) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
            Some(Roots::File(path)) if path.exists() || self.mode >= SslMode::VerifyCa => {
                certificates("sslrootcert", path).map(Some)
            }
            None if self.mode >= SslMode::VerifyCa => {
                Err("there is no root certificate to verify the server with; set sslrootcert"
                    .into())
            }
            _ => Ok(None),
        }
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, String> {
        const WANTED: &str = "an unencrypted private key in PEM, with mode 0600";
        let path = self.key.as_deref().ok_or("sslcert comes without its key; set sslkey")?;
        let file = path.metadata().map_err(|cause| unusable("sslkey", path, cause, WANTED))?;
        // Root may share a key with a group.
        if file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0 {
            return Err(unusable("sslkey", path, "others have access to it", WANTED));
        }
        // The parser's own message may quote the file.
        PrivateKeyDer::from_pem_file(path)
            .map_err(|_| unusable("sslkey", path, "no key can be read from it", WANTED))
    }
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    const WANTED: &str = "a file of certificates in PEM";
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(parameter, path, "it holds none", WANTED)),
        Ok(found) => Ok(found),
        Err(cause) => Err(unusable(parameter, path, cause, WANTED)),
    }
}

fn unusable(parameter: &str, path: &Path, cause: impl Display, wanted: &str) -> String {
    format!("cannot use {}: {cause}; set {parameter} to {wanted}", path.display())
}
