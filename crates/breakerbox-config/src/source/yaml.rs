//! YAML files, flattened to dotted keys as Spring does it.
//!
//! This module uses parser events and not serde, because every scalar has to stay text and keep its
//! line.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError};

use super::document::{Documents, MAX_FILE_BYTES, ParseError};
use super::key::{KeySegment, MAX_DEPTH};
use super::yaml_input::SpringInput;
use super::{shorten, yaml_syntax};

const MAX_NODES: usize = 1_000_000;
/// Long text counts as several nodes, so that its aliases cannot fill the memory.
const BYTES_PER_NODE: usize = 32;

/// A YAML node. Aliases share the node, and `size` and `depth` are what it would have with aliases
/// expanded.
struct YamlNode {
    content: YamlContent,
    line: usize,
    size: usize,
    depth: usize,
}

impl YamlNode {
    fn new(content: YamlContent, line: usize, size: usize, depth: usize) -> Rc<Self> {
        Rc::new(Self {
            content,
            line,
            size,
            depth,
        })
    }
}

enum YamlContent {
    Scalar(Rc<str>),
    List(Vec<Rc<YamlNode>>),
    Map(Vec<Pair>),
}

#[derive(Clone)]
struct Pair {
    name: Rc<str>,
    key: Rc<[Rc<KeySegment>]>,
    value: Rc<YamlNode>,
}

/// A list or map whose end has not come yet. A map's children are keys and values in turn.
struct OpenCollection {
    anchor: usize,
    line: usize,
    children: Vec<Rc<YamlNode>>,
}

pub(super) fn parse(text: &str, documents: &mut Documents) -> Result<(), ParseError> {
    // Only a parse error tells a Maven `@token@` from other text, so the file is parsed again for
    // each token. The limit on tokens bounds that work.
    let mut tokens = 0..MAX_FILE_BYTES / text.len().max(1);
    let mut text = Cow::Borrowed(text);
    loop {
        let Some(error) = read(&text, documents)? else {
            return Ok(());
        };
        match yaml_syntax::replace_token(&text, &error).filter(|_| tokens.next().is_some()) {
            Some(replaced) => (text, *documents) = (Cow::Owned(replaced), Documents::default()),
            None => return Err(yaml_syntax::explain(&text, &error)),
        }
    }
}

/// Returns the syntax error that ended the reading, if any did.
fn read(text: &str, documents: &mut Documents) -> Result<Option<ScanError>, ParseError> {
    let mut anchors: HashMap<usize, Rc<YamlNode>> = HashMap::new();
    let mut stack: Vec<OpenCollection> = Vec::new();
    // Counts the nodes so far with aliases expanded, keys included.
    let mut nodes = 0;
    for event in Parser::new(SpringInput::new(text)) {
        let (event, span) = match event {
            Ok(parsed) => parsed,
            Err(error) => return Ok(Some(error)),
        };
        let line = span.start.line();
        let (anchor, node) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if stack.len() == MAX_DEPTH {
                    return Err(ParseError::too_deep(line));
                }
                stack.push(OpenCollection {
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
                (open.anchor, close(open, is_map, &mut documents.errors)?)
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
                let content = YamlContent::Scalar(if is_null { "".into() } else { value.into() });
                nodes += size;
                (anchor_id, YamlNode::new(content, line, size, 0))
            }
            Event::Alias { anchor_id, .. } => {
                let circular = "this alias stands inside its own anchor; move it out";
                let node = anchors
                    .get(&anchor_id)
                    .ok_or_else(|| ParseError::new(line, circular))?;
                nodes += node.size;
                (0, Rc::clone(node))
            }
            _ => continue,
        };
        if nodes > MAX_NODES {
            return Err(ParseError::too_large(
                line,
                &format!("{MAX_NODES} YAML nodes"),
            ));
        }
        if anchor != 0 {
            anchors.insert(anchor, Rc::clone(&node));
        }
        match stack.last_mut() {
            Some(parent) => parent.children.push(node),
            None => add_document(&node, documents)?,
        }
    }
    Ok(None)
}

fn close(
    open: OpenCollection,
    is_map: bool,
    errors: &mut Vec<ParseError>,
) -> Result<Rc<YamlNode>, ParseError> {
    let OpenCollection { line, children, .. } = open;
    let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
    let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
    if depth > MAX_DEPTH {
        return Err(ParseError::too_deep(line));
    }
    let content = if is_map {
        YamlContent::Map(pairs(&children, errors))
    } else {
        YamlContent::List(children)
    };
    Ok(YamlNode::new(content, line, size, depth))
}

/// Spring takes any node as a key: an unquoted `[/**]`, or the inside of a template's `{{ name }}`.
fn key_text(key: &YamlNode) -> Rc<str> {
    match &key.content {
        YamlContent::Scalar(text) => Rc::clone(text),
        YamlContent::List(items) if items.len() == 1 => format!("[{}]", key_text(&items[0])).into(),
        YamlContent::List(_) | YamlContent::Map(_) => format!("[line {}]", key.line).into(),
    }
}

/// Pairs a map's keys with their values, and adds the keys that the map inherits through `<<`.
fn pairs(children: &[Rc<YamlNode>], errors: &mut Vec<ParseError>) -> Vec<Pair> {
    let mut lines = HashMap::new();
    let (mut own, mut bases) = (Vec::new(), Vec::new());
    for pair in children.chunks_exact(2) {
        let (line, value) = (pair[0].line, &pair[1]);
        let name = &key_text(&pair[0]);
        if name.starts_with(yaml_syntax::is_unicode_space) {
            errors.push(ParseError::new(line, yaml_syntax::UNICODE_SPACE_ADVICE));
        }
        if &**name == "<<" {
            match &value.content {
                YamlContent::List(items) => bases.extend(items.iter().map(|item| (line, item))),
                _ => bases.push((line, value)),
            }
            continue;
        }
        if let Some(first) = lines.insert(Rc::clone(name), line) {
            let name = shorten(name);
            let message = format!("the key \"{name}\" is on line {first} already; merge the two");
            errors.push(ParseError::new(line, message));
        }
        own.push(Pair {
            name: Rc::clone(name),
            key: KeySegment::all_of(name, line).into(),
            value: Rc::clone(value),
        });
    }
    // Inherited pairs go first, so that the map's own key wins even when it is spelled another way.
    let mut all = Vec::new();
    for (line, base) in bases {
        let YamlContent::Map(pairs) = &base.content else {
            errors.push(ParseError::new(line, "<< takes a map; name a map's anchor"));
            continue;
        };
        let is_new = |pair: &&Pair| lines.insert(Rc::clone(&pair.name), line).is_none();
        all.extend(pairs.iter().filter(is_new).cloned());
    }
    all.extend(own);
    all
}

fn add_document(root: &YamlNode, documents: &mut Documents) -> Result<(), ParseError> {
    match &root.content {
        YamlContent::Map(_) => flatten(root, &mut Vec::new(), documents)?,
        YamlContent::Scalar(text) if text.is_empty() => {}
        _ => documents.errors.push(ParseError::new(
            root.line,
            "the document is not made of `key: value` lines; \
             if it has `key=value` lines, end the file's name in .properties",
        )),
    }
    documents.end_document();
    Ok(())
}

fn flatten(
    node: &YamlNode,
    key: &mut Vec<Rc<KeySegment>>,
    into: &mut Documents,
) -> Result<(), ParseError> {
    let depth = key.len();
    match &node.content {
        YamlContent::Scalar(text) => into.add(key.clone(), Rc::clone(text))?,
        YamlContent::List(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                key.push(KeySegment::new(&index.to_string(), item.line));
                flatten(item, key, into)?;
                key.truncate(depth);
            }
        }
        YamlContent::Map(pairs) if !pairs.is_empty() => {
            for pair in pairs {
                key.extend_from_slice(&pair.key);
                flatten(&pair.value, key, into)?;
                key.truncate(depth);
            }
        }
        YamlContent::List(_) | YamlContent::Map(_) => into.add(key.clone(), "".into())?,
    }
    Ok(())
}
