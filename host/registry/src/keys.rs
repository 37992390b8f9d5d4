//! The keys that cosign and OpenSSL write: ECDSA on P-256, or RSA, both over SHA-256.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crypto_secretbox::aead::Aead;
use crypto_secretbox::{KeyInit, XSalsa20Poly1305};
use cugate_core::text;
use rustls::SignatureScheme;
use rustls::pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer};
use rustls::sign::Signer;
use serde_json::Value;
use webpki::RawPublicKeyEntity;
use webpki::ring::{ECDSA_P256_SHA256, RSA_PKCS1_2048_8192_SHA256};

use crate::digest::Digest;
use crate::error::{Kind, Result};

const MAX_FILE: u64 = 4 << 20;
/// Four times cosign's own cost of scrypt.
const MAX_COST: u64 = 4 * 65536 * 8;
const UNSUPPORTED: &str = "it is neither ECDSA on P-256 nor RSA; make a key with `cosign generate-key-pair`";

/// Without the mark, line ends and indentation that editors and pasting add.
pub(crate) fn read_pem(file: File) -> io::Result<String> {
    let mut text = String::new();
    if file.take(MAX_FILE + 1).read_to_string(&mut text)? as u64 > MAX_FILE {
        return Err(io::Error::other("it is over 4 MiB"));
    }
    Ok(text.trim_start_matches('\u{feff}').lines().map(|line| format!("{}\n", line.trim())).collect())
}

fn read<T>(path: &Path, parse: impl FnOnce(Vec<pem::Pem>) -> std::result::Result<T, String>) -> Result<T> {
    let blocks = File::open(path).and_then(read_pem).map_err(|cause| format!("{cause}; give the key's PEM file"));
    let parsed = blocks.and_then(|text| parse(pem::parse_many(text).unwrap_or_default()));
    parsed.map_err(|why| Kind::Other.because(format!("cannot use the key {}: {why}", text::path(path))))
}

/// Its SubjectPublicKeyInfo, in DER.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(Vec<u8>);

impl PublicKey {
    /// A file may hold several.
    pub fn read(path: &Path) -> Result<Vec<Self>> {
        read(path, |blocks| {
            let public = blocks.iter().filter(|block| block.tag() == "PUBLIC KEY");
            let keys: Vec<_> = public.map(|block| Self(block.contents().into())).collect();
            let is_supported =
                |key: &Self| key.check(&[], &[]).contains(&Err(webpki::Error::InvalidSignatureForPublicKey));
            match keys.iter().all(is_supported) {
                _ if keys.is_empty() => Err("it holds no PUBLIC KEY; give the public half, such as cosign.pub".into()),
                true => Ok(keys),
                false => Err(UNSUPPORTED.into()),
            }
        })
    }

    pub fn to_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.0)
    }

    /// Anything else gives a key that verifies nothing.
    pub fn from_base64(text: &str) -> Self {
        Self(BASE64_STANDARD.decode(text).unwrap_or_default())
    }

    pub fn fingerprint(&self) -> String {
        Digest::of(&self.0).to_string()
    }

    fn check(&self, message: &[u8], signature: &[u8]) -> [std::result::Result<(), webpki::Error>; 2] {
        let der = SubjectPublicKeyInfoDer::from(&self.0[..]);
        [ECDSA_P256_SHA256, RSA_PKCS1_2048_8192_SHA256]
            .map(|algorithm| RawPublicKeyEntity::try_from(&der)?.verify_signature(algorithm, message, signature))
    }

    /// How a Sigstore bundle names it.
    pub(crate) fn hint(&self) -> String {
        BASE64_STANDARD.encode(hex::decode(Digest::of(&self.0).hex()).expect("a digest is hexadecimal"))
    }

    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        self.check(message, signature).contains(&Ok(()))
    }
}

pub struct PrivateKey {
    signer: Box<dyn Signer>,
    pub public: PublicKey,
}

impl PrivateKey {
    /// `password` is called only for one of cosign's keys, which are encrypted.
    pub fn read(path: &Path, password: impl FnOnce() -> std::result::Result<String, String>) -> Result<Self> {
        read(path, |blocks| {
            let block = blocks.into_iter().find(|block| block.tag().ends_with("PRIVATE KEY"));
            let block = block.ok_or("it holds no PRIVATE KEY; give the private half, such as cosign.key")?;
            let der = match block.tag() {
                "ENCRYPTED SIGSTORE PRIVATE KEY" | "ENCRYPTED COSIGN PRIVATE KEY" => {
                    let sealed = Sealed::parse(block.contents()).ok_or("it is damaged; restore it from a copy")?;
                    sealed.open(&password()?).ok_or("the password is wrong; type it again, or set COSIGN_PASSWORD")?
                }
                tag if tag.starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some() => {
                    return Err("OpenSSL has encrypted it; take that off with `openssl pkey`".into());
                }
                _ => block.into_contents(),
            };
            Self::from_der(der).ok_or(UNSUPPORTED.into())
        })
    }

    fn from_der(der: Vec<u8>) -> Option<Self> {
        let key = rustls::crypto::ring::sign::any_supported_type(&PrivateKeyDer::try_from(der).ok()?).ok()?;
        let signer = key.choose_scheme(&[SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::RSA_PKCS1_SHA256])?;
        Some(Self { signer, public: PublicKey(key.public_key()?.to_vec()) })
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        self.signer.sign(message).map_err(|cause| Kind::Other.because(format!("cannot sign: {cause}")))
    }
}

/// A key in NaCl's secret box, under a password that scrypt has stretched.
struct Sealed {
    cost: scrypt::Params,
    salt: Vec<u8>,
    nonce: [u8; 24],
    ciphertext: Vec<u8>,
}

impl Sealed {
    fn parse(json: &[u8]) -> Option<Self> {
        let fields: Value = serde_json::from_slice(json).ok()?;
        let bytes = |field: &Value| BASE64_STANDARD.decode(field.as_str()?).ok();
        let [n, r, p] = ["N", "r", "p"].map(|name| fields["kdf"]["params"][name].as_u64().unwrap_or(0));
        n.checked_mul(r)?.checked_mul(p).filter(|cost| (1..=MAX_COST).contains(cost))?;
        Some(Self {
            cost: scrypt::Params::new(n.ilog2() as u8, r as u32, p as u32, 32).ok()?,
            salt: bytes(&fields["kdf"]["salt"])?,
            nonce: bytes(&fields["cipher"]["nonce"])?.try_into().ok()?,
            ciphertext: bytes(&fields["ciphertext"])?,
        })
    }

    fn open(&self, password: &str) -> Option<Vec<u8>> {
        let mut key = [0; 32];
        scrypt::scrypt(password.as_bytes(), &self.salt, &self.cost, &mut key).ok()?;
        XSalsa20Poly1305::new(&key.into()).decrypt(&self.nonce.into(), &self.ciphertext[..]).ok()
    }
}
