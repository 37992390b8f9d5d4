//! Requests to one registry: logs in when asked, follows redirects, and turns refusals into errors.
//!
//! Credentials go to the registry's own origin, and to the token service that this origin names. Nobody else gets
//! them, and nobody else's challenge is answered.

use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http_auth::ChallengeRef;
use serde_json::Value;
use ureq::http::{Method, StatusCode};
use url::Url;

use crate::error::{Error, Kind, Result, shown};
use crate::login::{Credential, Login};
use crate::reference::Reference;
use crate::transport::{Network, Request, Response, Transport, header, host_of, is_loopback};

const MAX_REDIRECTS: usize = 10;
const MAX_ANSWER: u64 = 1 << 20;

pub struct Session {
    pub transport: Transport,
    pub reference: Reference,
    plain_http: bool,
    login: Login,
    /// Known once the registry has shown which scheme it speaks.
    base: Option<Url>,
    authorization: Option<String>,
    /// Why the last login was without credentials, if it was.
    anonymous: Option<String>,
    /// Those of the last login, to be blotted out of what the registry says.
    secrets: Vec<String>,
}

impl Session {
    pub fn new(reference: &Reference, network: &Network) -> Result<Self> {
        let (transport, login) = (Transport::new(network)?, Login::new(reference.server(), network.timeout * 6));
        let (reference, plain_http) = (reference.clone(), network.plain_http);
        Ok(Self {
            transport,
            reference,
            plain_http,
            login,
            base: None,
            authorization: None,
            anonymous: None,
            secrets: vec![],
        })
    }

    /// `path` is within the repository.
    pub fn url(&mut self, path: &str) -> Result<Url> {
        let base = self.base.clone().map_or_else(|| self.find_base(), Ok)?;
        Ok(self.base.insert(base).join(path).expect("paths are made of checked parts"))
    }

    fn find_base(&self) -> Result<Url> {
        let at = |scheme| Url::parse(&format!("{scheme}://{}", self.reference.endpoint())).expect("it was checked");
        let (plain, secure) = (at("http"), at("https"));
        if self.plain_http || !is_loopback(&plain) {
            return Ok(if self.plain_http { plain } else { secure });
        }
        // On the loopback address either will do. A server of TLS answers plain HTTP with 400, or hangs up.
        let greet = |base: &Url| {
            self.transport.send(&Request::new(Method::GET, base.join("/v2/").expect("it is a path")), None)
        };
        let began = Instant::now();
        match greet(&plain) {
            Ok(answer) => Ok(if answer.status() == StatusCode::BAD_REQUEST { secure } else { plain }),
            Err(stall) if began.elapsed() >= self.transport.timeout() => Err(stall),
            Err(error) => match greet(&secure) {
                Ok(_) => Ok(secure),
                Err(second) => Err(if second.is_outage() { error } else { second }),
            },
        }
    }

    fn is_own(&self, url: &Url) -> bool {
        self.base.as_ref().is_some_and(|base| base.origin() == url.origin())
    }

    /// False for what stands in front of a registry, and has none behind it just now.
    pub fn is_there(&mut self) -> Result<bool> {
        let greeting = Request::new(Method::GET, self.url("/v2/")?);
        Ok(self.transport.send(&greeting, None)?.status() != StatusCode::NOT_FOUND)
    }

    /// Where a reply from `from` tells us to go.
    pub fn resolve(&self, from: &Url, location: Option<&str>) -> Result<Url> {
        let bad = |what: String| Kind::Other.because(format!("{} sends us to {what}", host_of(from)));
        let url = location.and_then(|to| from.join(to).ok()).filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| bad("an address that cannot be used; tell its operator".into()))?;
        let may_be_plain = from.scheme() == "http" && (self.plain_http || is_loopback(&url) && is_loopback(from));
        match url.scheme() == "https" || may_be_plain {
            true => Ok(url),
            false => Err(bad(format!("{} by plain HTTP; have its operator put that behind TLS", host_of(&url)))),
        }
    }

    /// Gives a successful reply. `request` is left with the URL that it came from.
    pub fn send(&mut self, request: &mut Request) -> Result<Response> {
        let first = request.url.clone();
        let mut response = self.follow(request, self.authorization.as_deref().filter(|_| self.is_own(&first)))?;
        let is_from_it = |session: &Self, request: &Request| session.is_own(&first) && session.is_own(&request.url);
        // Some registries answer so to a token that has expired, and challenge only a request that has none.
        if response.status() == StatusCode::FORBIDDEN && is_from_it(self, request) && self.authorization.is_some() {
            (self.authorization, request.url) = (None, first.clone());
            response = self.follow(request, None)?;
        }
        if response.status() == StatusCode::UNAUTHORIZED && is_from_it(self, request) {
            self.log_in(&request.url, &response)?;
            request.url = first;
            response = self.follow(request, self.authorization.as_deref())?;
        }
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(request, response)) }
    }

    /// `authorization` is for the origin that the request starts at.
    fn follow(&self, request: &mut Request, mut authorization: Option<&str>) -> Result<Response> {
        let origin = request.url.origin();
        for _ in 0..MAX_REDIRECTS {
            let response = self.transport.send(request, authorization)?;
            if ![301, 302, 303, 307, 308].contains(&response.status().as_u16()) {
                return Ok(response);
            }
            request.url = self.resolve(&request.url, header(&response, "location"))?;
            authorization.take_if(|_| request.url.origin() != origin);
        }
        Err(Kind::Other.because(format!("{} redirects without end; tell its operator", self.reference.host())))
    }

    fn log_in(&mut self, from: &Url, refusal: &Response) -> Result<()> {
        let found = self.login.find();
        self.secrets.clear();
        let (basic, identity) = match &found {
            Ok(Credential::UsernamePassword(user, password)) => {
                self.secrets = vec![BASE64_STANDARD.encode(format!("{user}:{password}")), password.clone()];
                (Some(format!("Basic {}", self.secrets[0])), None)
            }
            Ok(Credential::IdentityToken(token)) => {
                self.secrets = vec![token.clone()];
                (None, Some(token.clone()))
            }
            Err(_) => (None, None),
        };
        self.anonymous = found.err();
        let offers = refusal.headers().get_all("www-authenticate").iter().filter_map(|value| value.to_str().ok());
        let mut challenges = offers.filter_map(|offer| http_auth::parse_challenges(offer).ok()).flatten();
        self.authorization = match challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) {
            Some(challenge) => {
                let token = self.token(from, &challenge, basic.as_deref(), identity.as_deref())?;
                self.secrets.push(token.clone());
                Some(format!("Bearer {token}"))
            }
            None => basic,
        };
        Ok(())
    }

    /// Docker's token flow, with a password or with none, or by OAuth 2 with an identity token.
    fn token(&self, from: &Url, asked: &ChallengeRef, basic: Option<&str>, identity: Option<&str>) -> Result<String> {
        let parameter = |name| {
            let found = asked.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let (service, scope) = (parameter("service"), parameter("scope").unwrap_or_default());
        let service = service.as_deref().map(|service| ("service", service));
        let mut request = Request::new(Method::GET, self.resolve(from, parameter("realm").as_deref())?);
        let form;
        let response = if let Some(token) = identity {
            let grant = [("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "cugate")];
            let fields = grant.into_iter().chain(service).chain([("scope", scope.as_str())]);
            form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            request = Request {
                method: Method::POST,
                body: Some(("application/x-www-form-urlencoded", form.as_bytes())),
                ..request
            };
            // The secret is in the body, so no redirect is followed.
            self.transport.send(&request, None)?
        } else {
            let scopes = scope.split_whitespace().map(|scope| ("scope", scope));
            request.url.query_pairs_mut().extend_pairs(service.into_iter().chain(scopes));
            self.follow(&mut request, basic)?
        };
        match response.status().as_u16() {
            200..300 => {}
            401 | 403 => return Err(self.denial()),
            _ => {
                let error = self.refusal(&request, response);
                let kind = if error.is_outage() { error.kind } else { Kind::Denied };
                return Err(kind.because(format!("cannot log in to {}: {error}", self.reference.host())));
            }
        }
        let answer = self.transport.read(&request, response, MAX_ANSWER)?.unwrap_or_default();
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token = ["token", "access_token"].iter().find_map(|key| answer[key].as_str().filter(|it| !it.is_empty()));
        let none = || Kind::Other.because(format!("{} gave no token; tell its operator", host_of(&request.url)));
        token.map(String::from).ok_or_else(none)
    }

    fn denial(&self) -> Error {
        let (host, name) = (self.reference.host(), self.reference.name());
        Kind::Denied.because(match &self.anonymous {
            Some(why) => format!("{host} asks for a login to {name}, but {why}; run `docker login {host}`"),
            None => format!(
                "{host} refuses your credentials: the password is wrong, or you may not do this to {name}; \
                 check that name, or run `docker login {host}`"
            ),
        })
    }

    fn refusal(&self, request: &Request, response: Response) -> Error {
        let (status, host) = (response.status(), host_of(&request.url));
        let pause = header(&response, "retry-after").and_then(retry_after);
        let body = self.transport.read(request, response, MAX_ANSWER).ok().flatten().unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let blot = |said: String, secret: &String| said.replace(secret, "***");
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        let said = body["errors"][0]["message"].as_str().map(|said| secrets.fold(said.into(), blot));
        let answer =
            format!("{host} answers {status}{}", said.map_or(String::new(), |it| format!(" ({})", shown(&it))));
        match status.as_u16() {
            401 if self.is_own(&request.url) => self.denial(),
            403 if self.is_own(&request.url) => Kind::Other
                .because(format!("{answer}; check your rights to {}, and `docker login`", self.reference.name())),
            400 if self.plain_http => {
                Kind::Other.because(format!("{answer}; if it serves TLS, leave out --plain-http"))
            }
            404 => Kind::Missing.because(format!("{answer}; check the repository's name, or push it again")),
            429 => Kind::Unavailable(pause).because(format!("{answer}; try later, or log in for a higher limit")),
            408 | 500.. => Kind::Unavailable(pause).because(format!("{answer}; try later")),
            _ => Kind::Other.because(format!("{answer}; check that it is an OCI registry, and what it allows")),
        }
    }
}

/// A number of seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.trim().parse().ok().map(Duration::from_secs).or_else(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_the_loopback_address_or_on_request() {
        let session = |host: &str, plain_http| {
            let network = Network { ca: None, plain_http, timeout: Duration::from_secs(1) };
            Session::new(&Reference::parse(&format!("{host}/mine")).unwrap(), &network).unwrap()
        };
        assert_eq!(session("a.example", false).url("x").unwrap().as_str(), "https://a.example/v2/mine/x");
        assert_eq!(session("a.example", true).url("x").unwrap().as_str(), "http://a.example/v2/mine/x");
        for (from, to, plain_http, is_followed) in [
            ("https://a.example", "/elsewhere", false, true),
            ("https://a.example", "https://b.example", false, true),
            ("https://a.example", "http://a.example", false, false),
            ("https://a.example", "http://127.0.0.1", false, false),
            ("http://127.0.0.1", "http://localhost", false, true),
            ("https://127.0.0.1", "http://127.0.0.1", true, false),
            ("http://127.0.0.1", "http://b.example", false, false),
            ("http://a.example", "http://b.example", true, true),
            ("http://a.example", "file:///policy.wasm", true, false),
        ] {
            let resolved = session("a.example", plain_http).resolve(&Url::parse(from).unwrap(), Some(to));
            assert_eq!(resolved.is_ok(), is_followed, "{from} to {to}");
        }
    }

    #[test]
    fn a_pause_is_seconds_or_a_date() {
        assert_eq!(retry_after(" 7"), Some(Duration::from_secs(7)));
        let day = Duration::from_secs(24 * 3600);
        assert!(retry_after(&httpdate::fmt_http_date(SystemTime::now() + day)).is_some_and(|pause| pause > day / 2));
        assert_eq!([retry_after("-1"), retry_after("Thu, 01 Jan 1970 00:00:00 GMT")], [None, None]);
    }
}
