//! Which servers a cluster has, and which of them serves each slot.

use redis::Value;

type HostAndPort = (String, u16);

#[derive(Default)]
pub(super) struct Layout {
    /// The first and last slot of each range with its primary, in order.
    pub(super) primaries: Vec<(i64, i64, HostAndPort)>,
    /// All servers, including replicas.
    pub(super) servers: Vec<HostAndPort>,
}

impl Layout {
    /// Reads the answer to `CLUSTER SLOTS`. Returns `None` for a server that is not in a cluster,
    /// which answers with an error.
    pub(super) fn read(slots: &Value) -> Option<Self> {
        let Value::Array(ranges) = slots else {
            return None;
        };
        let mut layout = Self::default();
        for range in ranges.iter().filter_map(Value::as_sequence) {
            if let [Value::Int(first), Value::Int(last), servers @ ..] = range {
                let primary = servers.first().and_then(server);
                (layout.primaries).extend(primary.map(|primary| (*first, *last, primary)));
                layout.servers.extend(servers.iter().filter_map(server));
            }
        }
        layout.primaries.sort();
        layout.servers.sort();
        layout.servers.dedup();
        Some(layout)
    }
}

fn server(fields: &Value) -> Option<HostAndPort> {
    match fields.as_sequence()? {
        [Value::BulkString(host), Value::Int(port), ..] if !host.is_empty() => Some((
            String::from_utf8(host.clone()).ok()?,
            (*port).try_into().ok()?,
        )),
        _ => None,
    }
}
