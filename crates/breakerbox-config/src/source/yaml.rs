//! YAML files, flattened to dotted keys as Spring does it.
//!
//! Built on parser events rather than on serde: every scalar has to stay text, with its line.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError};

use super::document::{Documents, Fault, MAX_DEPTH, MAX_FILE_BYTES};
use super::key::Segment;
use super::yaml_input::SpringInput;
use super::{shorten, yaml_syntax};

const MAX_NODES: usize = 1_000_000;
/// Long text counts as several nodes, so that its aliases cannot fill the memory.
const BYTES_PER_NODE: usize = 32;

/// A node. Aliases share it, so `size` and `depth` tell what expanding it would take.
struct Tree {
    content: Content,
    line: usize,
    size: usize,
    depth: usize,
}

impl Tree {
    fn new(content: Content, line: usize, size: usize, depth: usize) -> Rc<Self> {
        Rc::new(Self {
            content,
            line,
            size,
            depth,
        })
    }
}

enum Content {
    Scalar(Rc<str>),
    List(Vec<Rc<Tree>>),
    Map(Vec<Pair>),
}

#[derive(Clone)]
struct Pair {
    name: Rc<str>,
    key: Rc<[Rc<Segment>]>,
    value: Rc<Tree>,
}

/// A list or map whose end has not come yet. A map's children are keys and values in turn.
struct Open {
    anchor: usize,
    line: usize,
    children: Vec<Rc<Tree>>,
}

pub(super) fn parse(text: &str, documents: &mut Documents) -> Result<(), Fault> {
    // Only the parser can tell a Maven token from text, so each means reading the file again.
    let mut tokens = 0..MAX_FILE_BYTES / text.len().max(1);
    let mut text = Cow::Borrowed(text);
    loop {
        let Some(error) = read(&text, documents)? else {
            return Ok(());
        };
        match yaml_syntax::replace_token(&text, &error).filter(|_| tokens.next().is_some()) {
            Some(replaced) => (text, *documents) = (Cow::Owned(replaced), Documents::default()),
            None => return Err(yaml_syntax::fault(&text, &error)),
        }
    }
}

/// Returns the syntax error that ended the reading, if any did.
fn read(text: &str, documents: &mut Documents) -> Result<Option<ScanError>, Fault> {
    let mut anchors: HashMap<usize, Rc<Tree>> = HashMap::new();
    let mut stack: Vec<Open> = Vec::new();
    // Counts the nodes so far with aliases expanded, keys included.
    let mut nodes = 0;
    for event in Parser::new(SpringInput::new(text)) {
        let (event, span) = match event {
            Ok(parsed) => parsed,
            Err(error) => return Ok(Some(error)),
        };
        let line = span.start.line();
        let (anchor, tree) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if stack.len() == MAX_DEPTH {
                    return Err(Fault::too_deep(line));
                }
                stack.push(Open {
                    anchor: anchor_id,
                    line,
                    children: Vec::new(),
                });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = stack.pop() else { continue };
                let is_map = matches!(event, Event::MappingEnd { .. });
                nodes += 1;
                (open.anchor, close(open, is_map, &mut documents.faults)?)
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let size = 1 + value.len() / BYTES_PER_NODE;
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "~" | "null" | "Null" | "NULL");
                let content = Content::Scalar(if is_null { "".into() } else { value.into() });
                nodes += size;
                (anchor_id, Tree::new(content, line, size, 0))
            }
            Event::Alias { anchor_id, .. } => {
                let circular = "this alias stands inside its own anchor; move it out";
                let tree = anchors
                    .get(&anchor_id)
                    .ok_or_else(|| Fault::new(line, circular))?;
                nodes += tree.size;
                (0, Rc::clone(tree))
            }
            _ => continue,
        };
        if nodes > MAX_NODES {
            return Err(Fault::too_large(line, &format!("{MAX_NODES} YAML nodes")));
        }
        if anchor != 0 {
            anchors.insert(anchor, Rc::clone(&tree));
        }
        match stack.last_mut() {
            Some(parent) => parent.children.push(tree),
            None => add_document(&tree, documents)?,
        }
    }
    Ok(None)
}

fn close(open: Open, is_map: bool, faults: &mut Vec<Fault>) -> Result<Rc<Tree>, Fault> {
    let Open { line, children, .. } = open;
    let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
    let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
    if depth > MAX_DEPTH {
        return Err(Fault::too_deep(line));
    }
    let content = if is_map {
        Content::Map(pairs(&children, faults))
    } else {
        Content::List(children)
    };
    Ok(Tree::new(content, line, size, depth))
}

/// Spring takes any node as a key: an unquoted `[/**]`, or the inside of a template's `{{ name }}`.
fn key_text(key: &Tree) -> Rc<str> {
    match &key.content {
        Content::Scalar(text) => Rc::clone(text),
        Content::List(items) if items.len() == 1 => format!("[{}]", key_text(&items[0])).into(),
        Content::List(_) | Content::Map(_) => format!("[line {}]", key.line).into(),
    }
}

/// Pairs up a map's children, and brings in what its `<<` keys name and it lacks itself.
fn pairs(children: &[Rc<Tree>], faults: &mut Vec<Fault>) -> Vec<Pair> {
    let mut lines = HashMap::new();
    let (mut own, mut bases) = (Vec::new(), Vec::new());
    for pair in children.chunks_exact(2) {
        let (line, value) = (pair[0].line, &pair[1]);
        let name = &key_text(&pair[0]);
        if name.starts_with(yaml_syntax::is_false_space) {
            faults.push(Fault::new(line, yaml_syntax::FALSE_SPACE));
        }
        if &**name == "<<" {
            match &value.content {
                Content::List(items) => bases.extend(items.iter().map(|item| (line, item))),
                _ => bases.push((line, value)),
            }
            continue;
        }
        if let Some(first) = lines.insert(Rc::clone(name), line) {
            let name = shorten(name);
            let message = format!("the key \"{name}\" is on line {first} already; merge the two");
            faults.push(Fault::new(line, message));
        }
        own.push(Pair {
            name: Rc::clone(name),
            key: Segment::all_of(name, line).into(),
            value: Rc::clone(value),
        });
    }
    // Inherited pairs go first, so that an own key wins even when it is spelled another way.
    let mut all = Vec::new();
    for (line, base) in bases {
        let Content::Map(pairs) = &base.content else {
            faults.push(Fault::new(line, "<< takes a map; name the anchor of one"));
            continue;
        };
        let is_new = |pair: &&Pair| lines.insert(Rc::clone(&pair.name), line).is_none();
        all.extend(pairs.iter().filter(is_new).cloned());
    }
    all.extend(own);
    all
}

fn add_document(root: &Tree, documents: &mut Documents) -> Result<(), Fault> {
    match &root.content {
        Content::Map(_) => flatten(root, &mut Vec::new(), documents)?,
        Content::Scalar(text) if text.is_empty() => {}
        _ => documents.faults.push(Fault::new(
            root.line,
            "the document is not made of `key: value` lines; \
             if it has `key=value` lines, end the file's name in .properties",
        )),
    }
    documents.end_document();
    Ok(())
}

fn flatten(tree: &Tree, key: &mut Vec<Rc<Segment>>, into: &mut Documents) -> Result<(), Fault> {
    let depth = key.len();
    match &tree.content {
        Content::Scalar(text) => into.add(key.clone(), Rc::clone(text))?,
        Content::List(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                key.push(Segment::new(&index.to_string(), item.line));
                flatten(item, key, into)?;
                key.truncate(depth);
            }
        }
        Content::Map(pairs) if !pairs.is_empty() => {
            for pair in pairs {
                key.extend_from_slice(&pair.key);
                flatten(&pair.value, key, into)?;
                key.truncate(depth);
            }
        }
        Content::List(_) | Content::Map(_) => into.add(key.clone(), "".into())?,
    }
    Ok(())
}
