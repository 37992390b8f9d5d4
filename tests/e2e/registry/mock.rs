//! A registry in memory, on the loopback address, whose answers a test can change. It has the referrers API.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::changing::sha256;

#[derive(Clone, Debug)]
pub struct Asked {
    /// The method and the target, as in `GET /v2/`.
    pub line: String,
    /// Empty if there was none.
    pub authorization: String,
    pub body: Vec<u8>,
}

#[derive(Default)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// Only so many bytes of the whole reply are sent.
    pub cut_at: Option<usize>,
    /// The connection then stays open.
    pub stalls: bool,
    pub hides_length: bool,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

type Twist = Box<dyn FnMut(&Asked, Answer) -> Answer + Send>;

#[derive(Default)]
struct State {
    /// By tag or digest. All repositories are one.
    content: BTreeMap<String, Vec<u8>>,
    asked: Vec<Asked>,
    twist: Option<Twist>,
}

pub struct Mock {
    pub host: String,
    state: Arc<Mutex<State>>,
}

impl State {
    fn store(&mut self, tag: Option<&str>, content: &[u8]) -> String {
        let digest = format!("sha256:{}", sha256(content));
        self.content.extend(tag.into_iter().chain([&*digest]).map(|name| (name.into(), content.into())));
        digest
    }

    fn referrers(&self, subject: &str) -> Value {
        let entry = |(digest, content): (&String, &Vec<u8>)| {
            let manifest: Value = serde_json::from_slice(content).ok()?;
            (manifest["subject"]["digest"] == subject)
                .then(|| json!({ "digest": digest, "size": content.len(), "artifactType": manifest["artifactType"] }))
        };
        json!({ "manifests": self.content.iter().filter_map(entry).collect::<Vec<_>>() })
    }

    fn answer(&mut self, Asked { line, body, .. }: &Asked) -> Answer {
        let name = line.rsplit('/').next().unwrap();
        match line.split(' ').next().unwrap() {
            _ if line.ends_with("/v2/") => Answer::new(200, "{}"),
            "GET" if line.contains("/referrers/") => Answer::new(200, self.referrers(name).to_string()),
            "POST" => Answer::new(202, "").with("Location", "/upload?state=1"),
            "PUT" => {
                self.store(line.contains("/manifests/").then_some(name), body);
                Answer::new(201, "").with("OCI-Subject", "any")
            }
            _ => self.content.get(name).map_or(Answer::new(404, ""), |content| {
                Answer::new(200, &content[..]).with("Docker-Content-Digest", format!("sha256:{}", sha256(content)))
            }),
        }
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        let found =
            head.iter().filter_map(|line| line.split_once(": ")).find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map_or("", |(_, value)| value)
    };
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let line = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.trim_end_matches(" HTTP/1.1").into();
    let asked = Asked { line, authorization: header("authorization").into(), body };
    let answer = {
        let state = &mut *state.lock().unwrap();
        let usual = state.answer(&asked);
        state.asked.push(asked.clone());
        if let Some(twist) = &mut state.twist { twist(&asked, usual) } else { usual }
    };
    let answer = if answer.hides_length { answer } else { Answer::with_length(answer) };
    let headers: String = answer.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut reply = format!("HTTP/1.1 {} Mock\r\nConnection: close\r\n{headers}\r\n", answer.status).into_bytes();
    reply.extend(if asked.line.starts_with("HEAD") { &[][..] } else { &answer.body });
    reply.truncate(answer.cut_at.unwrap_or(usize::MAX));
    stream.write_all(&reply)?;
    if answer.stalls { io::copy(&mut reader, &mut io::sink()).map(drop) } else { Ok(()) }
}

impl Answer {
    fn with_length(self) -> Self {
        let length = self.body.len();
        self.with("Content-Length", length)
    }
}

impl Mock {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let mock = Self { host: listener.local_addr().unwrap().to_string(), state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        mock
    }

    pub fn reference(&self, tag: &str) -> String {
        format!("oci://{}/team/mine:{tag}", self.host)
    }

    /// From now on each answer passes through this.
    pub fn twist(&self, twist: impl FnMut(&Asked, Answer) -> Answer + Send + 'static) {
        self.state.lock().unwrap().twist = Some(Box::new(twist));
    }

    /// The same for the requests that have this in their line.
    pub fn twist_only(&self, part: &str, twist: impl Fn(Answer) -> Answer + Send + 'static) {
        let part = part.to_owned();
        self.twist(move |asked, usual| if asked.line.contains(&part) { twist(usual) } else { usual });
    }

    pub fn behave(&self) {
        self.state.lock().unwrap().twist = None;
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.state.lock().unwrap().asked.clone()
    }

    /// How many requests had all of these in their line.
    pub fn count(&self, parts: &[&str]) -> usize {
        self.asked().iter().filter(|asked| parts.iter().all(|part| asked.line.contains(part))).count()
    }

    /// Gives its digest.
    pub fn store(&self, tag: Option<&str>, content: impl AsRef<[u8]>) -> String {
        self.state.lock().unwrap().store(tag, content.as_ref())
    }

    /// Under a manifest with one layer.
    pub fn store_layer(&self, tag: &str, config_type: &str, layer_type: &str, content: &[u8]) -> String {
        let layer = json!({ "mediaType": layer_type, "digest": self.store(None, content), "size": content.len() });
        self.store(Some(tag), json!({ "config": { "mediaType": config_type }, "layers": [layer] }).to_string())
    }

    pub fn stored(&self, name: &str) -> Vec<u8> {
        self.state.lock().unwrap().content[name].clone()
    }
}
