//! One HTTP exchange, with its proxy and time limits. It follows no redirect, and knows no credential.

use std::env;
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::time::Duration;

use cugate_core::units::show_duration;
use rustls::CertificateError;
use ureq::http::{self, Method, Uri};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, AsSendBody, Body, Proxy, SendBody};
use url::{Host, Url};

use crate::error::{Error, Kind, Result, shown};
use crate::tls::{Tls, is_own_ca};

/// In bytes a second. A transfer that only trickles ends too.
const SLOWEST: u64 = 32 << 10;

#[derive(Clone, Debug)]
pub struct Network {
    /// Certificates that are trusted besides the system's.
    pub ca: Option<PathBuf>,
    pub plain_http: bool,
    /// The longest silence.
    pub timeout: Duration,
}

pub type Response = http::Response<Body>;
/// Is told how many bytes have gone or come.
pub type Meter<'a> = &'a dyn Fn(u64);

#[derive(Clone)]
pub struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub accept: &'a str,
    /// With its media type.
    pub body: Option<(&'a str, &'a [u8])>,
    /// How many bytes are expected to move, where that is many.
    pub size: u64,
    pub meter: Meter<'a>,
}

impl Request<'_> {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, accept: "*/*", body: None, size: 0, meter: &|_| {} }
    }
}

struct Metered<'a, R>(R, Meter<'a>);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1(*count as u64))
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The only part of a URL that is shown, since the rest may be a signed grant.
pub fn host_of(url: &Url) -> String {
    shown(&url[url::Position::BeforeHost..url::Position::AfterPort])
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// ureq's own choice takes any proxy variable for either scheme, and `NO_PROXY=a.b` not for the hosts below that.
fn proxy_for(url: &Url) -> Result<Option<Proxy>> {
    let own = if url.scheme() == "https" { ["HTTPS_PROXY", "https_proxy"] } else { ["HTTP_PROXY", "http_proxy"] };
    let set = |name| Some((name, env::var(name).ok().filter(|value| !value.trim().is_empty())?));
    let Some((name, value)) = own.into_iter().chain(["ALL_PROXY", "all_proxy"]).find_map(set) else { return Ok(None) };
    let is_exempt = |host: &str| {
        let uri = format!("http://{host}").parse::<Uri>();
        Proxy::try_from_env().zip(uri.ok()).is_some_and(|(proxy, uri)| proxy.is_no_proxy(&uri))
    };
    let mut domains = std::iter::successors(url.host_str(), |host| Some(host.split_once('.')?.1));
    if is_loopback(url) || domains.any(is_exempt) {
        return Ok(None);
    }
    let is_http = |proxy: &Proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https"));
    let unusable = || Kind::Other.because(format!("{name} is not an HTTP proxy; give one as http://HOST:PORT"));
    Proxy::new(value.trim()).ok().filter(is_http).map(Some).ok_or_else(unusable)
}

pub struct Transport {
    agent: Agent,
    timeout: Duration,
}

impl Transport {
    pub fn new(network: &Network) -> Result<Self> {
        let tls = Tls::new(network.ca.as_deref())?;
        let connector = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(tls);
        let timeout = Some(network.timeout);
        let config = Agent::config_builder()
            .user_agent(concat!("cugate/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_per_write(timeout);
        Ok(Self {
            agent: Agent::with_parts(config.build(), connector, DefaultResolver::default()),
            timeout: network.timeout,
        })
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn send(&self, request: &Request, authorization: Option<&str>) -> Result<Response> {
        let Request { method, url, accept, body, size, meter } = request;
        let mut head = http::Request::builder().method(method).uri(url.as_str()).header("Accept", *accept);
        if let Some(value) = authorization {
            head = head.header("Authorization", value);
        }
        let Some((media_type, bytes)) = *body else { return self.exchange(request, head.body(()), self.timeout) };
        let (head, mut content) = (head.header("Content-Type", media_type), Metered(bytes, *meter));
        // A registry hashes and stores an upload before it answers.
        let silence = self.timeout * if *size > SLOWEST { 6 } else { 1 };
        let whole = head.header("Content-Length", bytes.len()).body(SendBody::from_reader(&mut content));
        self.exchange(request, whole, silence)
    }

    fn exchange(
        &self,
        request @ Request { url, size, .. }: &Request,
        built: http::Result<http::Request<impl AsSendBody>>,
        silence: Duration,
    ) -> Result<Response> {
        let configured = (self.agent.configure_request(built.map_err(|cause| self.failure(request, cause.into()))?))
            .proxy(proxy_for(url)?)
            .timeout_per_read(Some(silence))
            .timeout_global(Some(silence * 3 + Duration::from_secs(size / SLOWEST)));
        self.agent.run(configured.build()).map_err(|cause| self.failure(request, cause))
    }

    /// The body, or nothing if it has more than `most` bytes, of which no more are then read.
    pub fn read(&self, request: &Request, response: Response, most: u64) -> Result<Option<Vec<u8>>> {
        if response.body().content_length().is_some_and(|length| length > most) {
            return Ok(None);
        }
        let (mut reader, mut bytes) = (Metered(response.into_body().into_reader(), request.meter), Vec::new());
        (&mut reader).take(most + 1).read_to_end(&mut bytes).map_err(|it| self.failure(request, it.into()))?;
        Ok((bytes.len() as u64 <= most).then_some(bytes))
    }

    fn failure(&self, Request { url, body, size, .. }: &Request, cause: ureq::Error) -> Error {
        use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let proxied = if matches!(proxy_for(url), Ok(Some(_))) { " through the proxy" } else { "" };
        let host = host_of(url) + proxied;
        let tls = match &cause {
            ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        match (tls, &cause) {
            (Some(rustls::Error::InvalidCertificate(why)), _) => {
                let why = match *why == CertificateError::UnknownIssuer || is_own_ca(why) {
                    true => "its issuer is unknown; give that CA's certificate with --registry-ca".into(),
                    false => format!("{}; it must be in date, and name this host", shown(&why.to_string())),
                };
                Kind::Other.because(format!("the certificate of {host} is not trusted: {why}"))
            }
            (Some(error), _) => Kind::Other
                .because(format!("TLS with {host} failed: {error}; if it serves plain HTTP, give --plain-http")),
            (_, ureq::Error::Timeout(_)) => Kind::DOWN.because(format!(
                "{host} is silent for {}, or too slow; try again, or raise --registry-timeout",
                show_duration(self.timeout.as_nanos() as u64)
            )),
            (_, ureq::Error::Io(error)) if matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe) => {
                Kind::DOWN.because(match body.is_some() && *size > SLOWEST {
                    true => format!("{host} hung up on the upload; check its quota and limit on size, and try again"),
                    false => format!("{host} cut its reply short; try again"),
                })
            }
            (_, ureq::Error::ConnectProxyFailed(why)) => Kind::DOWN.because(format!(
                "cannot reach {host}: {}; check the proxy's variable, and any USER:PASSWORD@ in it",
                shown(why)
            )),
            (_, ureq::Error::Http(_) | ureq::Error::BadUri(_)) => {
                Kind::Other.because(format!("{host} gave an address or a token that cannot be used; tell its operator"))
            }
            _ => {
                let cause = shown(cause.to_string().trim_start_matches("io: "));
                Kind::DOWN.because(format!("cannot reach {host}: {cause}; check the address, and that it is up"))
            }
        }
    }
}
