//! What a valid token says of its bearer.

use std::rc::Rc;

use serde_json::{Map, Value};

/// Each claim's name and JSON text. Parsed, nested claims would take fifty times the memory.
#[derive(Clone)]
pub(crate) struct Claims(Rc<[[Box<str>; 2]]>);

impl Claims {
    pub(crate) fn new(claims: &Map<String, Value>) -> Self {
        let as_text = |(name, value): (&String, &Value)| {
            [name.as_str().into(), value.to_string().as_str().into()]
        };
        Self(claims.iter().map(as_text).collect())
    }

    /// The memory that it takes. The smallest allocation has 16 bytes.
    pub(crate) fn bytes(&self) -> usize {
        let texts = self.0.as_flattened();
        size_of_val(texts) + texts.iter().map(|it| it.len().max(16)).sum::<usize>()
    }

    /// The claim of this name, or else the one to which its dots lead, as in `realm_access.roles`.
    pub(crate) fn get(&self, name: &str) -> Option<Value> {
        let top = |name: &str| {
            let [_, json] = self.0.iter().find(|[key, _]| **key == *name)?;
            serde_json::from_str::<Value>(json).ok()
        };
        let below = |(at, _)| find(top(&name[..at])?.as_object()?, &name[at + 1..]).cloned();
        let found = top(name).or_else(|| name.match_indices('.').find_map(below));
        found.filter(|value| !value.is_null())
    }

    /// Each item of a list, or the one value, as text.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = String> + use<> {
        let as_text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
        Vec::from_iter(items(self.get(name).as_ref()).iter().map(as_text)).into_iter()
    }

    pub(crate) fn has_scope(&self, scope: &str) -> bool {
        let mut lists = self.values("scope").chain(self.values("scp"));
        lists.any(|list| list.split(' ').any(|it| it == scope))
    }
}

/// Each item of a list, or the one value.
pub(crate) fn items(claim: Option<&Value>) -> &[Value] {
    match claim {
        Some(Value::Array(many)) => many,
        one => one.map(std::slice::from_ref).unwrap_or_default(),
    }
}

/// Names may have dots of their own at any level, since they are often URLs.
fn find<'a>(object: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let below = |(at, _)| find(object.get(&name[..at])?.as_object()?, &name[at + 1..]);
    (object.get(name)).or_else(|| name.match_indices('.').find_map(below))
}
