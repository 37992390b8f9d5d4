//! TLS for ureq. Its own cannot trust a certificate that is its own CA, which is what `openssl req -x509` makes and
//! many private registries have.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use cugate_core::text;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
    StreamOwned,
};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use crate::error::{Kind, Result};
use crate::keys::read_pem;

const BUFFER: usize = 64 << 10;

type Checked<T> = std::result::Result<T, rustls::Error>;
type Moved<T> = std::result::Result<T, ureq::Error>;

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let bad = |cause: String| {
        let file = text::path(file);
        Kind::Other.because(format!("cannot use the CA {file}: {cause}; give a file of certificates in PEM form"))
    };
    let text = File::open(file).and_then(read_pem).map_err(|cause| bad(cause.to_string()))?;
    let found: std::result::Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| bad("it holds no certificate".into()))
}

pub fn is_own_ca(why: &CertificateError) -> bool {
    matches!(why, CertificateError::Other(other) if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
}

#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    roots: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        match self.usual.verify_server_cert(own, chain, name, ocsp, now) {
            // webpki has passed its dates by the time that it finds this.
            Err(rustls::Error::InvalidCertificate(why)) if is_own_ca(&why) && self.roots.contains(own) => {
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        self.usual.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        self.usual.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// Without a config, the machine trusts no certificate at all.
#[derive(Debug)]
pub struct Tls(Option<Arc<ClientConfig>>);

impl Tls {
    /// Trusts the system's roots, and those in `ca`.
    pub fn new(ca: Option<&Path>) -> Result<Self> {
        let given = ca.map(certificates).transpose()?.unwrap_or_default();
        let (roots, mut store) =
            ([rustls_native_certs::load_native_certs().certs, given].concat(), RootCertStore::empty());
        store.add_parsable_certificates(roots.iter().cloned());
        // It lacks a post-quantum key exchange. rustls's other provider has one, but is a large build of C.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let usual = WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone()).build().ok();
        let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.expect("ring has both versions").dangerous();
        let verifier = usual.map(|usual| Arc::new(Verifier { usual, roots }));
        Ok(Self(verifier.map(|it| config.with_custom_certificate_verifier(it).with_no_client_auth().into())))
    }
}

impl<Below: Transport> Connector<Below> for Tls {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails, below: Option<Below>) -> Moved<Option<Self::Out>> {
        let below = match below {
            Some(below) if details.needs_tls() && !below.is_tls() => below.boxed(),
            plain => return Ok(plain.map(Transport::boxed)),
        };
        let no_roots = || io::Error::other(rustls::Error::from(CertificateError::UnknownIssuer));
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(io::Error::other)?;
        let client = ClientConnection::new(self.0.clone().ok_or_else(no_roots)?, name).map_err(io::Error::other)?;
        // The handshake comes with the first write.
        let stream = StreamOwned::new(client, TransportAdapter::new(below, details.current_time.clone()));
        Ok(Some(Box::new(Encrypted { stream, buffers: LazyBuffers::new(BUFFER, BUFFER) })))
    }
}

struct Encrypted {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl std::fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Encrypted")
    }
}

impl Transport for Encrypted {
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Moved<()> {
        self.stream.sock.set_timeout(timeout);
        // Only the flush tells of a failure to send.
        Ok(self.stream.write_all(&self.buffers.output()[..amount]).and_then(|()| self.stream.flush())?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Moved<bool> {
        self.stream.sock.set_timeout(timeout);
        let count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(count);
        Ok(count != 0)
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
