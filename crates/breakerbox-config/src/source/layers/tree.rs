//! A file of a `configtree:` folder: its path is a key, and its contents are the value.

use std::path::Path;

use crate::source::key::Segment;
use crate::source::{Entry, Input, Layer, Source};

impl Source {
    pub(super) fn read_tree_file(
        &mut self,
        root: &Path,
        path: &Path,
        layer: Layer,
    ) -> Option<Entry> {
        let (file, bytes) = self.open(&Input::on_disk(path))?;
        self.sought.insert(path.into(), !bytes.is_empty());
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let line = text.strip_suffix('\n').filter(|it| !it.contains('\n'));
        let text = line.map_or(&*text, |line| line.trim_end_matches('\r'));
        let names = path.strip_prefix(root).ok()?.iter();
        let key = Vec::from_iter(names.map(|name| name.to_string_lossy())).join(".");
        Some(Entry {
            key: Segment::all_of(&key, 1),
            // Such files are usually secrets, in which `${` is plain text and not a placeholder.
            text: text.replace("${", "\\${").into(),
            file,
            layer,
        })
    }
}
