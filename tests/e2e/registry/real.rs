//! The real `docker-registry`, on the loopback address.

use super::*;

/// `htpasswd -B` made this of USER and PASSWORD.
const USERS: &str = "tester:$2y$04$BlpOn22d9xBfc5.VgsKunuFn5/w5nWVQ1k12FFjaBCR8i8pvJd5g2";
/// A name that only the tests' proxy knows.
pub const PROXIED_NAME: &str = "registry.team.test";

pub struct Registry {
    pub host: String,
    process: Option<Process>,
    folder: Machine,
    extra: Value,
}

impl Registry {
    /// `address` is one of the loopback's. A registry that is to come back on its port needs one to itself.
    pub fn open(address: &str) -> Self {
        let mut registry =
            Self { host: format!("{address}:0"), process: None, folder: Machine::new(), extra: json!({}) };
        registry.start();
        registry
    }

    /// With TLS and a password. Its CA goes to `ca.pem` on that machine.
    pub fn guarded(machine: &Machine) -> Self {
        let new = "req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        for certificate in [
            "-subj /CN=ca -keyout ca.key -out ca.pem".into(),
            format!(
                "-subj /CN=registry -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false \
                 -addext subjectAltName=IP:127.0.0.1,DNS:{PROXIED_NAME}"
            ),
        ] {
            tool(machine, &format!("openssl {new} {certificate}")).succeeds();
        }
        Self::with_certificate(machine)
    }

    /// The same with a certificate that is its own CA.
    pub fn self_signed(machine: &Machine, days: i32) -> Self {
        let names = "-subj /CN=registry -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:true";
        tool(machine, &format!("openssl req -x509 -noenc -newkey rsa:2048 -keyout tls.key -out new.pem {names}"))
            .succeeds();
        tool(machine, &format!("openssl x509 -in new.pem -key tls.key -days {days} -out tls.pem")).succeeds();
        Self::with_certificate(machine)
    }

    fn with_certificate(machine: &Machine) -> Self {
        fs::write(machine.path("users"), USERS).unwrap();
        let extra = json!({
            "tls": { "certificate": machine.path("tls.pem"), "key": machine.path("tls.key") },
            "auth": { "htpasswd": { "realm": "tests", "path": machine.path("users") } },
        });
        let mut registry = Self { host: "127.0.0.1:0".into(), process: None, folder: Machine::new(), extra };
        registry.start();
        registry
    }

    pub fn start(&mut self) {
        let mut config = json!({
            "version": "0.1",
            "log": { "level": "info" },
            "storage": { "filesystem": { "rootdirectory": self.folder.path("data") } },
            "http": { "addr": self.host },
        });
        if let Some(tls) = self.extra.get("tls") {
            (config["http"]["tls"], config["auth"]) = (tls.clone(), self.extra["auth"].clone());
        }
        fs::write(self.folder.path("config.yml"), config.to_string()).unwrap();
        let mut process = tool(&self.folder, "docker-registry serve config.yml").start();
        let address = |log: String| Some(log.split_once("listening on ")?.1.split_once([',', '"'])?.0.to_owned());
        process.wait_until("the registry to listen", |process| address(process.stderr()).is_some());
        (self.host, self.process) = (address(process.stderr()).unwrap(), Some(process));
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// How many lines of its access log have all of these.
    pub fn count(&self, parts: &[&str]) -> usize {
        let log = self.process.as_ref().unwrap().stdout();
        log.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count()
    }

    /// Where it keeps a blob.
    pub fn blob(&self, sha256: &str) -> std::path::PathBuf {
        self.folder.path(&format!("data/docker/registry/v2/blobs/sha256/{}/{sha256}/data", &sha256[..2]))
    }
}

/// Somebody else's program, with its words split at spaces.
pub fn tool(machine: &Machine, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = machine.command(words.next().unwrap());
    command.args(words).env("HOME", machine.path("home"));
    command
}
