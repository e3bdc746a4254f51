//! The claims of a valid token.

use std::rc::Rc;

use serde_json::{Map, Value};

/// Each claim's name and JSON text. Nested claims would take fifty times as much memory if they were kept parsed.
#[derive(Clone)]
pub(crate) struct Claims(Rc<[[Box<str>; 2]]>);

impl Claims {
    pub(crate) fn new(claims: &Map<String, Value>) -> Self {
        let as_text = |(name, value): (&String, &Value)| {
            [name.as_str().into(), value.to_string().as_str().into()]
        };
        Self(claims.iter().map(as_text).collect())
    }

    /// Estimates the memory that the claims take. The smallest allocation has 16 bytes.
    pub(crate) fn bytes(&self) -> usize {
        let texts = self.0.as_flattened();
        size_of_val(texts) + texts.iter().map(|it| it.len().max(16)).sum::<usize>()
    }

    /// Finds the claim with this name. If there is none, dots in the name lead to a nested claim, as in
    /// `realm_access.roles`.
    pub(crate) fn get(&self, name: &str) -> Option<Value> {
        let top = |name: &str| {
            let [_, json] = self.0.iter().find(|[key, _]| **key == *name)?;
            serde_json::from_str::<Value>(json).ok()
        };
        let below = |(at, _)| find(top(&name[..at])?.as_object()?, &name[at + 1..]).cloned();
        let found = top(name).or_else(|| name.match_indices('.').find_map(below));
        found.filter(|value| !value.is_null())
    }

    /// The values of a claim as text: the items of a list, or else the single value.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = String> + use<> {
        let as_text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
        Vec::from_iter(items(self.get(name).as_ref()).iter().map(as_text)).into_iter()
    }

    pub(crate) fn has_scope(&self, scope: &str) -> bool {
        let mut lists = self.values("scope").chain(self.values("scp"));
        lists.any(|list| list.split(' ').any(|it| it == scope))
    }
}

/// The items of a claim that is a list, or else the claim's single value.
pub(crate) fn items(claim: Option<&Value>) -> &[Value] {
    match claim {
        Some(Value::Array(many)) => many,
        one => one.map(std::slice::from_ref).unwrap_or_default(),
    }
}

/// Finds a nested claim. A name at any level may itself contain dots, since names are often URLs.
fn find<'a>(object: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let below = |(at, _)| find(object.get(&name[..at])?.as_object()?, &name[at + 1..]);
    (object.get(name)).or_else(|| name.match_indices('.').find_map(below))
}
