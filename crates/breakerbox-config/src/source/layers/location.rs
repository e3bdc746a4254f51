//! One location of `spring.config.import`, and the paths that it stands for.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::source::files::FileFormat;
use crate::source::shorten;

#[derive(Clone)]
pub(super) struct Location {
    pub(super) path: PathBuf,
    kind: LocationKind,
    pub(super) is_optional: bool,
    is_on_classpath: bool,
    /// For a path that is relative to the working directory, the same path relative to the
    /// importing file.
    beside_importer: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub(super) enum LocationKind {
    /// A file, whose extension may name no format.
    File,
    /// A file whose format is given in brackets, as in `.env[.properties]`.
    Hinted(FileFormat),
    /// A folder with a file such as `application.yml`.
    Folder,
    /// A folder with a file for each key.
    Tree,
}

impl Location {
    /// `folder` is the importing file's folder, and `classpath` is the folder that stands for the
    /// root of Java's classpath.
    pub(super) fn parse(text: &str, folder: &Path, classpath: &Path) -> Result<Self, String> {
        // Without this check, an optional file with stray quotes or a comment would silently seem
        // absent.
        if text.contains(" #") || text.contains(['"', '“']) || text.starts_with('\'') {
            return Err("quotes or a comment are part of the value here; remove them".into());
        }
        let optional = text.strip_prefix("optional:").map(str::trim_start);
        let text = optional.unwrap_or(text);
        // A single letter before a colon is a Windows drive, and not a scheme.
        let is_scheme = |name: &str| name.len() > 1 && !name.contains(['/', '\\']);
        let split = text.split_once(':').filter(|(name, _)| is_scheme(name));
        let (scheme, name) = split.map_or(("", text), |(scheme, name)| (scheme, name.trim_start()));
        let hinted = name.strip_suffix(']').and_then(|it| it.rsplit_once("[."));
        let hinted = hinted.and_then(|(name, hint)| Some((name, FileFormat::named(hint)?)));
        let (name, kind) = match hinted {
            _ if scheme == "configtree" => (name, LocationKind::Tree),
            Some((name, format)) => (name, LocationKind::Hinted(format)),
            None if name.ends_with(['/', '\\']) => (name, LocationKind::Folder),
            None => (name, LocationKind::File),
        };
        let (path, beside_importer) = match scheme {
            "" => (folder.join(name), None),
            "classpath" => (classpath.join(name.trim_start_matches('/')), None),
            "file" | "configtree" => (name.into(), Some(folder.join(name))),
            // Only the scheme is quoted, because the rest of the location may hold a password.
            _ => {
                return Err(format!(
                    "\"{}:\" is not followed, only local files are; save those settings to a file, \
                     and import or name that file",
                    shorten(scheme)
                ));
            }
        };
        Ok(Self {
            path: tidy(&path),
            kind,
            is_optional: optional.is_some(),
            is_on_classpath: scheme == "classpath",
            beside_importer,
        })
    }

    /// The folder in which a `*` stands for each subfolder, and what follows the `*`.
    pub(super) fn wildcard(&self) -> Result<Option<(PathBuf, PathBuf)>, String> {
        let (folder, rest) = match (self.kind, self.path.parent(), self.path.file_name()) {
            (LocationKind::File | LocationKind::Hinted(_), Some(folder), Some(name)) => {
                (folder, Path::new(name))
            }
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

    /// Returns the paths to look for. A later path overrides an earlier path. `name` is the file to
    /// look for in a folder, without its extension.
    pub(super) fn targets(
        &self,
        name: &str,
        profile: Option<&str>,
    ) -> Vec<(PathBuf, LocationKind)> {
        let path = &self.path;
        let suffix = profile.map_or_else(String::new, |profile| format!("-{profile}"));
        let paths = match self.kind {
            _ if suffix.contains(['/', '\\']) => Vec::new(),
            LocationKind::Folder => (FileFormat::EXTENSIONS.iter())
                .map(|extension| path.join(format!("{name}{suffix}.{extension}")))
                .collect(),
            _ if profile.is_none() => vec![path.clone()],
            LocationKind::Tree => Vec::new(),
            LocationKind::Hinted(_) => {
                let mut path = path.clone();
                path.as_mut_os_string().push(suffix);
                vec![path]
            }
            LocationKind::File => {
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

    /// Checks a location that does not exist. Returns the reason to report, unless the absence is
    /// harmless.
    pub(super) fn may_be_absent(&self, is_read: impl Fn(&Path) -> bool) -> Result<(), String> {
        let path = shown(&self.path);
        match self
            .beside_importer
            .as_ref()
            .filter(|beside_importer| beside_importer.exists())
        {
            Some(beside_importer) if is_read(beside_importer) => Ok(()),
            // The file was probably written for a Spring application that starts in another folder.
            Some(_) => Err(format!(
                "{path} is beside this file, but its prefix makes it relative to the working \
                 directory; start in this file's folder, or give the whole path"
            )),
            None if self.is_on_classpath => Err(format!(
                "{path} does not exist, and Java archives are not searched; copy the file to that path"
            )),
            None if self.is_optional => Ok(()),
            None => Err(format!(
                "{path} does not exist; check the path, or put optional: before it"
            )),
        }
    }
}

/// Removes `.` segments, which would make one file look like several files.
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
