//! One location of `spring.config.import`, and the paths that it stands for.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::source::files::Format;
use crate::source::shorten;

#[derive(Clone)]
pub(super) struct Location {
    pub(super) path: PathBuf,
    kind: Kind,
    pub(super) is_optional: bool,
    is_on_classpath: bool,
    /// For a path from the working directory, the same from the importing file.
    beside: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// A file, whose extension may name no format.
    File,
    /// A file whose format is given in brackets, as in `.env[.properties]`.
    Hinted(Format),
    /// A folder with `application.yml` or its like.
    Folder,
    /// A folder with a file for each key.
    Tree,
}

impl Location {
    /// `folder` is that of the importing file, and `classpath` stands for the root of Java's.
    pub(super) fn parse(text: &str, folder: &Path, classpath: &Path) -> Result<Self, String> {
        // Or else an optional file would seem absent.
        if text.contains(" #") || text.contains(['"', '“']) || text.starts_with('\'') {
            return Err("quotes or a comment are part of the value here; remove them".into());
        }
        let optional = text.strip_prefix("optional:").map(str::trim_start);
        let text = optional.unwrap_or(text);
        // One letter is a drive on Windows.
        let is_scheme = |name: &str| name.len() > 1 && !name.contains(['/', '\\']);
        let split = text.split_once(':').filter(|(name, _)| is_scheme(name));
        let (scheme, name) = split.map_or(("", text), |(scheme, name)| (scheme, name.trim_start()));
        let hinted = name.strip_suffix(']').and_then(|it| it.rsplit_once("[."));
        let hinted = hinted.and_then(|(name, hint)| Some((name, Format::named(hint)?)));
        let (name, kind) = match hinted {
            _ if scheme == "configtree" => (name, Kind::Tree),
            Some((name, format)) => (name, Kind::Hinted(format)),
            None if name.ends_with(['/', '\\']) => (name, Kind::Folder),
            None => (name, Kind::File),
        };
        let (path, beside) = match scheme {
            "" => (folder.join(name), None),
            "classpath" => (classpath.join(name.trim_start_matches('/')), None),
            "file" | "configtree" => (name.into(), Some(folder.join(name))),
            // The rest may hold a password.
            _ => {
                return Err(format!(
                    "\"{}:\" is not followed, only local files are; save what it holds to a file, \
                     and import or name that",
                    shorten(scheme)
                ));
            }
        };
        Ok(Self {
            path: tidy(&path),
            kind,
            is_optional: optional.is_some(),
            is_on_classpath: scheme == "classpath",
            beside,
        })
    }

    /// The folder in which a `*` stands for each subfolder, and what follows the `*`.
    pub(super) fn wildcard(&self) -> Result<Option<(PathBuf, PathBuf)>, String> {
        let (folder, rest) = match (self.kind, self.path.parent(), self.path.file_name()) {
            (Kind::File | Kind::Hinted(_), Some(folder), Some(name)) => (folder, Path::new(name)),
            _ => (self.path.as_path(), Path::new("")),
        };
        let has_star = |path: &Path| path.to_string_lossy().contains('*');
        match folder.parent() {
            _ if !has_star(&self.path) => Ok(None),
            Some(parent) if folder.ends_with("*") && !has_star(&parent.join(rest)) => {
                Ok(Some((tidy(parent), rest.into())))
            }
            _ => Err("a * may only stand for the last folder, as in config/*/".into()),
        }
    }

    /// What to look for, in rising precedence. `name` is that of a folder's file, without extension.
    pub(super) fn targets(&self, name: &str, profile: Option<&str>) -> Vec<(PathBuf, Kind)> {
        let path = &self.path;
        let suffix = profile.map_or_else(String::new, |profile| format!("-{profile}"));
        let paths = match self.kind {
            _ if suffix.contains(['/', '\\']) => Vec::new(),
            Kind::Folder => (Format::EXTENSIONS.iter())
                .map(|extension| path.join(format!("{name}{suffix}.{extension}")))
                .collect(),
            _ if profile.is_none() => vec![path.clone()],
            Kind::Tree => Vec::new(),
            Kind::Hinted(_) => {
                let mut path = path.clone();
                path.as_mut_os_string().push(suffix);
                vec![path]
            }
            Kind::File => {
                let mut name = path.file_stem().unwrap_or_default().to_owned();
                name.push(suffix);
                let variant = path.with_file_name(name);
                vec![variant.with_added_extension(path.extension().unwrap_or_default())]
            }
        };
        paths.into_iter().map(|path| (path, self.kind)).collect()
    }

    pub(super) fn at(&self, path: PathBuf) -> Self {
        Self {
            path,
            ..self.clone()
        }
    }

    /// Whether all is well though nothing is at this location.
    pub(super) fn may_be_absent(&self, is_read: impl Fn(&Path) -> bool) -> Result<(), String> {
        let path = shown(&self.path);
        match self.beside.as_ref().filter(|beside| beside.exists()) {
            Some(beside) if is_read(beside) => Ok(()),
            // Spring would have been started in another folder.
            Some(_) => Err(format!(
                "{path} is beside this file, but its prefix makes it relative to the working \
                 directory; start in this file's folder, or give the whole path"
            )),
            None if self.is_on_classpath => Err(format!(
                "{path} does not exist, and Java archives are not searched; copy it there"
            )),
            None if self.is_optional => Ok(()),
            None => Err(format!(
                "{path} does not exist; check the path, or put optional: before it"
            )),
        }
    }
}

/// Without the `.` segments, which would make one file look like several.
fn tidy(path: &Path) -> PathBuf {
    let path = PathBuf::from_iter(path.components().filter(|it| *it != Component::CurDir));
    match path.as_os_str().is_empty() {
        true => ".".into(),
        false => path,
    }
}

pub(super) fn shown(path: &Path) -> String {
    format!("\"{}\"", shorten(&path.to_string_lossy()))
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> String {
    format!(
        "{} cannot be read ({error}); check its path and permissions",
        shown(path)
    )
}

/// The first `limit` paths in a folder, sorted. Names that start with `..` are left out, since
/// Kubernetes keeps a volume's versions there.
pub(super) fn list(folder: &Path, limit: usize) -> Result<Vec<PathBuf>, String> {
    let explain = |error| unreadable(folder, &error);
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(explain)?.take(limit) {
        let entry = entry.map_err(explain)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b"..") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
