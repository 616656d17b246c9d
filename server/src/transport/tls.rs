//! The certificate, which can be renewed without a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::signal::unix::Signal;
use tokio_rustls::TlsAcceptor;

pub(super) struct Tls {
    chain: PathBuf,
    key: PathBuf,
    current: RwLock<TlsAcceptor>,
}

impl Tls {
    pub(super) fn load(chain: &Path, key: &Path) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            current: acceptor(chain, key)?.into(),
            chain: chain.into(),
            key: key.into(),
        }))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.current.read().clone()
    }
}

/// A file that cannot be used leaves the old certificate in place.
pub(super) async fn reload_on(mut hang_up: Signal, tls: Option<Arc<Tls>>) {
    while hang_up.recv().await.is_some() {
        let Some(tls) = &tls else { continue };
        match acceptor(&tls.chain, &tls.key) {
            Ok(fresh) => {
                *tls.current.write() = fresh;
                tracing::info!("read the certificate again");
            }
            Err(error) => tracing::error!("keeping the old certificate: {error:#}"),
        }
    }
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unreadable = |what: &str, path: &Path, error| {
        // The parser's other errors quote the file.
        let cause = if let pem::Error::Io(cause) = error {
            cause.to_string()
        } else {
            "it holds none in PEM".into()
        };
        anyhow!("cannot read the {what} in {}: {cause}", path.display())
    };
    let certificates =
        CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.map_err(|error| unreadable("certificate", chain, error))?;
    ensure!(!certificates.is_empty(), unreadable("certificate", chain, pem::Error::NoItemsFound));
    let private = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| unreadable("unencrypted key", key, error))?;
    #[expect(deprecated, reason = "the other provider needs more than a C compiler")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = builder.with_no_client_auth().with_single_cert(certificates, private);
    let mut config = config.map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            anyhow!("{} does not go with {}", key.display(), chain.display())
        }
        rustls::Error::InvalidCertificate(_) => {
            anyhow!(
                "{} is no X.509 version 3 certificate; it needs a subjectAltName",
                chain.display()
            )
        }
        other => anyhow!("cannot use {}: {other}", key.display()),
    })?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
