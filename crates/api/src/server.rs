//! Accepts connections, with or without TLS.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use slicework_host::cluster::Host;
use slicework_https::Trust;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::{Tokens, routes};

/// A connection that sends no request for this long is closed. Peers that watch this host then open another.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// More wait in the listener's queue, so that clients cannot use up the descriptors that slices need.
const MAX_CONNECTIONS: usize = 512;

/// A server's certificate and key.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// Reads a certificate chain and its key from PEM files.
    #[expect(deprecated, reason = "ring has no post-quantum exchange, but builds with a C compiler alone")]
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, String> {
        let unreadable = |path: &Path, error| format!("cannot read {}: {error}", path.display());
        let chain = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect)
            .map_err(|error| unreadable(certificate, error))?;
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| format!("cannot use {}: {error}", certificate.display()))?;
        Ok(Self(Arc::new(config).into()))
    }
}

/// Answers requests for ever: only the probes, until it has `tokens`. `trust` is for calls to other hosts.
pub async fn serve(listener: TcpListener, tls: Option<Tls>, host: Arc<Host>, tokens: Arc<Tokens>, trust: Trust) {
    let service = TowerToHyperService::new(routes::router(host, tokens, &trust));
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    // They end with this future, as each holds the host and so its data directory.
    let mut connections = JoinSet::new();
    while let Ok(place) = places.clone().acquire_owned().await {
        let connection = match listener.accept().await {
            Ok((connection, _)) => connection,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let (service, tls) = (service.clone(), tls.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let _place = place;
            let _ = connection.set_nodelay(true);
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
            // A client that goes away or talks nonsense harms only itself.
            let _ = match tls {
                None => http.serve_connection(TokioIo::new(connection), service).await,
                Some(Tls(acceptor)) => match timeout(IDLE_TIMEOUT, acceptor.accept(connection)).await {
                    Ok(Ok(secured)) => http.serve_connection(TokioIo::new(secured), service).await,
                    _ => Ok(()),
                },
            };
        });
    }
}
