//! A file of a `configtree:` folder: its path is a key, and its contents are the value.

use std::path::Path;

use super::Layer;
use crate::source::document::MAX_DEPTH;
use crate::source::key::{self, Segment};
use crate::source::{Entry, Input, Source};

impl Source {
    pub(super) fn read_leaf(&mut self, root: &Path, path: &Path, layer: Layer) -> Option<Entry> {
        let (file, bytes) = self.open(&Input::on_disk(path))?;
        self.sought.insert(path.into(), !bytes.is_empty());
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let line = text.strip_suffix('\n').filter(|it| !it.contains('\n'));
        let text = line.map_or(&*text, |line| line.trim_end_matches('\r'));
        let names = path.strip_prefix(root).ok()?.iter();
        let key = Vec::from_iter(names.map(|name| name.to_string_lossy())).join(".");
        Some(Entry {
            key: key::split(&key)
                .take(MAX_DEPTH)
                .map(|text| Segment::new(text, 1))
                .collect(),
            // A secret holds no placeholders.
            text: text.replace("${", "\\${").into(),
            file,
            layer,
        })
    }
}
