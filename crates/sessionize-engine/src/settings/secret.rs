//! The key under which `anonymize` turns addresses and names into pseudonyms.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sha2::{Digest, Sha256};
use siphasher::sip128::SipHasher24;

use super::Settings;
use crate::error::{Error, Result};

const VARIABLE: &str = "SESSIONIZE_SECRET";
/// Among a billion users, two share so many bytes once in a hundred billion outputs.
const PSEUDONYM_BYTES: usize = 12;

/// Saved ids depend on how it hashes, so that may not change.
#[derive(Clone)]
pub(crate) struct Secret(SipHasher24);

impl Secret {
    /// Takes it from the environment, or else from the settings' file. Without the `check` of an earlier
    /// one, that file is made if need be. It may not lie under `out`.
    pub(crate) fn load(settings: &Settings, check: Option<u64>, out: &Path) -> Result<Self> {
        let given = std::env::var_os(VARIABLE).map(|text| text.into_encoded_bytes());
        let text = match (given.filter(|text| !text.is_empty()), &settings.secret_file) {
            (Some(text), _) => text,
            (None, Some(path)) => read(Path::new(path), check.is_none(), out)?,
            (None, None) => return Err(Error::NoSecret),
        };
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).trim_ascii();
        if text.is_empty() {
            return Err(Error::NoSecret);
        }
        let digest: [u8; 32] = Sha256::digest(text).into();
        let secret = Self(SipHasher24::new_with_key(&digest.as_chunks().0[0]));
        if check.is_some_and(|check| check != secret.check()) {
            return Err(Error::OtherSecret);
        }
        Ok(secret)
    }

    /// Tells it from another. No user has an empty name.
    pub(crate) fn check(&self) -> u64 {
        self.0.hash(b"").h1
    }

    /// Appends what stands for a user's id, an address or a name. An agent's hash stays as it is, and
    /// so do the last `host_bytes`, which name the host.
    pub(crate) fn write_id(&self, id: &[u8], host_bytes: usize, out: &mut Vec<u8>) {
        let stem = &id[..id.len().saturating_sub(host_bytes)];
        let name = match stem.split_last_chunk::<17>() {
            Some((client, [b'#', agent @ ..])) if agent.iter().all(u8::is_ascii_hexdigit) => client,
            _ => stem,
        };
        for byte in &self.0.hash(name).as_bytes()[..PSEUDONYM_BYTES] {
            out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
        }
        out.extend_from_slice(&id[name.len()..]);
    }
}

fn read(path: &Path, may_create: bool, out: &Path) -> Result<Vec<u8>> {
    let place = path.ancestors().find_map(|place| fs::canonicalize(place).ok());
    if place.zip(fs::canonicalize(out).ok()).is_some_and(|(place, out)| place.starts_with(out)) {
        let problem = "whoever has the output must not have the key; keep it outside".into();
        return Err(Error::BadSetting { name: "secret-file".into(), problem });
    }
    if may_create && !path.exists() {
        let create = || -> io::Result<()> {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            writeln!(file, "{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())?;
            file.sync_all()?;
            File::open(path.parent().unwrap_or(path))?.sync_all()
        };
        create().map_err(Error::io("create the secret file", path, "choose another place"))?;
    }
    fs::read(path).map_err(Error::io(
        "read the secret file",
        path,
        "put it back, or give its new path",
    ))
}
