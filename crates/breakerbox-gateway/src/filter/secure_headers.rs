//! `SecureHeaders`.

use breakerbox_config::gateway::filter::secure_headers::SecureHeaders;

use super::chain::{Context, Edit};
use crate::exchange::{Answer, headers_of};

impl Edit for SecureHeaders {
    fn reply(&self, answer: &mut Answer, _: &Context<'_>) {
        let headers = headers_of(answer);
        for (name, value) in &self.0 {
            headers.entry(name).or_insert_with(|| value.clone());
        }
    }
}
