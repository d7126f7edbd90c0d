//! What an output has promised about personal data: whom it has erased, and how far back it keeps rows.

use std::fs;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use sessionize_core::time::Timestamp;
use siphasher::sip::SipHasher13;

use crate::error::{Error, Result};
use crate::output::Output;
use crate::settings::Settings;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Privacy {
    /// Tells the secret that made the pseudonyms from any other.
    pub key_check: Option<u64>,
    pub erasures: Vec<Erasure>,
    /// The key of the hashes in those.
    salt: [u8; 16],
    /// Lines from before it are skipped. It never goes back.
    pub cutoff: Option<i64>,
    /// Rows from before it are deleted. It trails the cut-off.
    pub floor: Option<i64>,
    /// The last revision that deleted rows for their age, if any did.
    pub expired_at: Option<u64>,
}

/// One value that an erasure has removed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Erasure {
    pub kind: Erased,
    hash: u64,
    /// Whether the value was a pseudonym, so that lines are compared with it under the secret.
    pub is_keyed: bool,
    revision: u64,
    /// Its lines up to this time are skipped.
    until: i64,
}

/// What a value stood for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Erased {
    User,
    Client,
    /// A client or a path that only erased users had. It leaves `top`, and no line is skipped for it.
    Listed,
    /// A word of so many bytes in a rejected line.
    Word(usize),
}

impl Privacy {
    pub(crate) fn add_erasure(
        &mut self,
        kind: Erased,
        value: &[u8],
        is_keyed: bool,
        revision: u64,
        until: Timestamp,
    ) {
        if self.erasures.is_empty() {
            self.salt = rand::random();
        }
        let hash = SipHasher13::new_with_key(&self.salt).hash(value);
        self.erasures.retain(|earlier| (earlier.kind, earlier.hash) != (kind, hash));
        self.erasures.push(Erasure { kind, hash, is_keyed, revision, until: until.micros() });
    }

    /// What was erased after a revision, or with nothing at any time.
    pub(crate) fn erased_after(&self, revision: Option<u64>) -> ErasedValues {
        let later = self.erasures.iter().filter(|erasure| Some(erasure.revision) > revision);
        let until: foldhash::HashMap<_, _> =
            later.map(|it| ((it.kind, it.hash), it.until)).collect();
        let length = |(kind, _): &(Erased, u64)| {
            if let Erased::Word(length) = kind { Some(*length) } else { None }
        };
        let mut word_lengths = Vec::from_iter(until.keys().filter_map(length));
        word_lengths.sort_unstable();
        word_lengths.dedup();
        ErasedValues { hasher: SipHasher13::new_with_key(&self.salt), until, word_lengths }
    }

    pub(crate) fn floor(&self) -> Option<Timestamp> {
        self.floor.map(Timestamp::from_micros)
    }

    /// What a state that starts afresh takes over.
    pub(crate) fn for_rebuild(mut self) -> Self {
        self.erasures.iter_mut().for_each(|erasure| erasure.revision = 0);
        Self { floor: None, expired_at: None, ..self }
    }
}

/// Tells erased values from others.
#[derive(Clone)]
pub(crate) struct ErasedValues {
    hasher: SipHasher13,
    until: foldhash::HashMap<(Erased, u64), i64>,
    word_lengths: Vec<usize>,
}

impl ErasedValues {
    pub(crate) fn is_empty(&self) -> bool {
        self.until.is_empty()
    }

    /// The time up to which the lines of a value are skipped, if it was erased.
    pub(crate) fn until(&self, kind: Erased, value: &[u8]) -> Option<Timestamp> {
        let found = (!self.is_empty()).then(|| self.until.get(&(kind, self.hasher.hash(value))));
        found.flatten().copied().map(Timestamp::from_micros)
    }

    pub(crate) fn has(&self, kind: Erased, value: &[u8]) -> bool {
        self.until(kind, value).is_some()
    }

    /// Whether a line holds an erased value as a whole word. A longer address is another word.
    pub(crate) fn is_in(&self, line: &[u8]) -> bool {
        let is_inner =
            |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
        let starts = (0..line.len()).filter(|at| *at == 0 || !is_inner(&line[at - 1]));
        let is_erased = |start: usize, length: usize| match line[start..].split_at_checked(length) {
            Some((word, [b':', next, ..])) if word.contains(&b':') && next.is_ascii_hexdigit() => {
                false
            }
            Some((word, rest)) => {
                !rest.first().is_some_and(is_inner) && self.has(Erased::Word(length), word)
            }
            None => false,
        };
        self.word_lengths.iter().any(|length| starts.clone().any(|start| is_erased(start, *length)))
    }
}

/// The promises and their settings in a file of their own, from which a rebuild takes them if the state
/// is damaged.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Promises {
    pub privacy: Privacy,
    anonymize: bool,
    secret_file: Option<String>,
    keep_ms: Option<u64>,
}

impl Promises {
    pub(crate) fn of(privacy: &Privacy, settings: &Settings) -> Self {
        let mut privacy = privacy.clone().for_rebuild();
        // The file need not follow every commit.
        privacy.cutoff = privacy.cutoff.map(|micros| micros - micros.rem_euclid(3_600_000_000));
        let Settings { anonymize, secret_file, keep_ms, .. } = settings.clone();
        Self { privacy, anonymize, secret_file, keep_ms }
    }

    pub(crate) fn settings(&self) -> Settings {
        let (anonymize, secret_file, keep_ms) =
            (self.anonymize, self.secret_file.clone(), self.keep_ms);
        Settings { anonymize, secret_file, keep_ms, ..Settings::default() }
    }

    /// There are none without the file.
    pub(crate) fn read(output: &Output) -> Result<Self> {
        let path = output.privacy_file();
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Error::io("read", &path, "check its permissions")(error)),
            Ok(json) => serde_json::from_slice(&json)
                .map_err(|_| Error::DamagedFile { path, problem: "is damaged".into() }),
        }
    }

    pub(crate) fn save(&self, output: &Output) -> Result<()> {
        if Self::read(output).is_ok_and(|saved| saved == *self) {
            return Ok(());
        }
        let path = output.privacy_file();
        let write = || -> io::Result<()> {
            let draft = path.with_extension("new");
            let mut file = fs::File::create(&draft)?;
            table_sink::inherit_access(&file, &output.state_file())?;
            file.write_all(&serde_json::to_vec(self)?).and_then(|()| file.sync_all())?;
            fs::rename(draft, &path).and_then(|()| fs::File::open(output.temp_dir())?.sync_all())
        };
        write().map_err(Error::io("write", &path, "free some space there"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_word_is_found() {
        let mut privacy = Privacy::default();
        for value in ["192.0.2.7", "2001:db8::1", "ann lee"] {
            privacy.add_erasure(
                Erased::Word(value.len()),
                value.as_bytes(),
                false,
                1,
                Timestamp::default(),
            );
        }
        let is_in = |line: &str| privacy.erased_after(None).is_in(line.as_bytes());
        assert!(
            ["192.0.2.7", "a \"::ffff:192.0.2.7:80\"", "[2001:db8::1]:80", "u=ann lee;"].map(is_in)
                == [true; 4]
        );
        assert!(
            ["192.0.2.77", "1192.0.2.7", "2001:db8::1:5", "joann lee"].map(is_in) == [false; 4]
        );
        assert!(privacy.erased_after(Some(1)).is_empty());
    }
}
