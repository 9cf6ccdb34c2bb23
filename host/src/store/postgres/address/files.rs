//! Reads libpq's password file and its service file.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

/// Returns the path of a file in the user's home folder, if the file exists.
pub fn in_home(name: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(name)).filter(|path| path.exists())
}

/// Reads a text file, whatever byte order mark and line ends its editor has given it.
fn read_text(path: &Path) -> io::Result<String> {
    let text = String::from_utf8_lossy(&std::fs::read(path)?).into_owned();
    if text.contains('\0') {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The lines of a `.pgpass`, each of the form `HOST:PORT:DATABASE:USER:PASSWORD`.
#[derive(Default)]
pub struct PasswordFile(pub(super) String);

impl PasswordFile {
    /// Like libpq, this warns of a file that it cannot use and goes on, since the server may ask for no password.
    pub fn read(path: &Path) -> Self {
        let text = path.metadata().and_then(|metadata| {
            if metadata.permissions().mode() & 0o077 != 0 {
                return Err(io::Error::other("others can read it, so give it the mode 600"));
            }
            read_text(path)
        });
        text.map(Self).unwrap_or_else(|error| {
            tracing::warn!("the password file {} is not used: {error}", path.display());
            Self::default()
        })
    }

    /// Returns the password of the first line that matches the host, port, database and user.
    pub fn find(&self, wanted: [&str; 4]) -> Option<String> {
        self.0.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
            for wanted in wanted {
                let (field, rest) = first_field(line);
                if field != wanted && !line.starts_with("*:") {
                    return None;
                }
                line = rest?;
            }
            Some(first_field(line).0)
        })
    }
}

/// Returns the text before the first colon, and what follows that colon. A backslash escapes the next character.
fn first_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}

/// Returns the parameters of a service, and the file that defines it.
pub fn service(name: &str) -> anyhow::Result<(PathBuf, BTreeMap<String, Vec<u8>>)> {
    let own = std::env::var_os("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_home(".pg_service.conf"));
    let shared = std::env::var_os("PGSYSCONFDIR").map(|folder| Path::new(&folder).join("pg_service.conf"));
    for file in own.into_iter().chain(shared) {
        let text = match read_text(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            text => text.with_context(|| format!("cannot read the service file {}", file.display()))?,
        };
        let mut lines = (1..).zip(text.lines().map(str::trim));
        if !lines.any(|(_, line)| line.starts_with(&format!("[{name}]"))) {
            continue;
        }
        let mut parameters = BTreeMap::new();
        let entry = lines.take_while(|(_, line)| !line.starts_with('['));
        for (number, line) in entry.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            let (name, value) = line
                .split_once('=')
                .with_context(|| format!("line {number} of {} is not NAME=VALUE; mend it", file.display()))?;
            parameters.entry(name.into()).or_insert(value.into());
        }
        return Ok((file, parameters));
    }
    bail!("the service {name:?} is not defined; add it to ~/.pg_service.conf, or name its file in PGSERVICEFILE")
}

#[cfg(test)]
#[test]
fn the_first_line_that_matches_gives_the_password() {
    let lines = "#db:1:d:u:comment\r\ndb:1:d:u\r\n\\:\\:1:*:d:u:a\\:b\\\\:ignored\r\n\\*:1:d:u:star\n*:1:*:u:any \ndb:1:d:u:late";
    let file = PasswordFile(lines.into());
    assert_eq!(file.find(["::1", "2", "d", "u"]).unwrap(), r"a:b\");
    assert_eq!(file.find(["db", "1", "d", "u"]).unwrap(), "any ");
    assert_eq!(file.find(["#db", "1", "d", "u"]).unwrap(), "any ");
    assert_eq!(file.find(["db", "1", "d", "other"]), None);
}
