//! `SecureHeaders` adds the headers that make browsers stricter, to a reply that lacks them.

use breakerbox_config::Severity;
use breakerbox_config::source::nearest;
use http::{HeaderName, HeaderValue};

use super::prelude::*;
use crate::config::template::header_text;

/// The one header that is sent only if `enable` lists it.
const OPT_IN: &str = "permissions-policy";

/// A header, its key, the newer name of its argument, and Spring's value.
#[rustfmt::skip]
const HEADERS: [(&str, &str, &str, &str); 9] = [
    ("x-xss-protection", "xss-protection-header", "xssProtectionHeaderValue", "1 ; mode=block"),
    ("strict-transport-security", "strict-transport-security", "strictTransportSecurityHeaderValue", "max-age=631138519"),
    ("x-frame-options", "frame-options", "frameOptionsHeaderValue", "DENY"),
    ("x-content-type-options", "content-type-options", "contentTypeOptionsHeaderValue", "nosniff"),
    ("referrer-policy", "referrer-policy", "referrerPolicyHeaderValue", "no-referrer"),
    ("content-security-policy", "content-security-policy", "contentSecurityPolicyHeaderValue",
        "default-src 'self' https:; font-src 'self' https: data:; img-src 'self' https: data:; \
         object-src 'none'; script-src https:; style-src 'self' https: 'unsafe-inline'"),
    ("x-download-options", "download-options", "downloadOptionsHeaderValue", "noopen"),
    ("x-permitted-cross-domain-policies", "permitted-cross-domain-policies", "permittedCrossDomainPoliciesHeaderValue", "none"),
    (OPT_IN, OPT_IN, "permissionPolicyHeaderValue",
        "accelerometer=(), ambient-light-sensor=(), autoplay=(), battery=(), camera=(), \
         cross-origin-isolated=(), display-capture=(), document-domain=(), encrypted-media=(), \
         execution-while-not-rendered=(), execution-while-out-of-viewport=(), fullscreen=(), \
         geolocation=(), gyroscope=(), keyboard-map=(), magnetometer=(), microphone=(), midi=(), \
         navigation-override=(), payment=(), picture-in-picture=(), publickey-credentials-get=(), \
         screen-wake-lock=(), sync-xhr=(), usb=(), web-share=(), xr-spatial-tracking=()"),
];

pub(super) const SYNTAX: &[Syntax] = &[Syntax("SecureHeaders", &[], read)];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let global = reader.keys.secure_headers.clone();
    // `enabled` only says whether Spring loads the filter's class.
    global.accept(&["enabled", "enable", "disable"]);
    // As in Spring, any of these arguments overrides both global lists.
    let has_own_lists = ["enable", "disable", OPT_IN].map(|key| args.named(key).exists());
    let [enabled, disabled] = ["enable", "disable"].map(|key| {
        let list = match has_own_lists.contains(&true) {
            true => args.named(key),
            false => global.get(key),
        };
        list.parse_each(known_header)
    });
    let mut headers = Vec::new();
    for (name, key, argument, default) in HEADERS {
        let values = [args.named(argument), args.named(key), global.get(key)];
        let value = values.iter().find_map(|node| node.parse(header_text));
        if (name != OPT_IN || enabled.contains(&name)) && !disabled.contains(&name) {
            let value = value.unwrap_or(HeaderValue::from_static(default));
            headers.push((HeaderName::from_static(name), value));
        }
    }
    global.report_unknown_keys(Severity::Warning);
    let settings = fields!["headers": Field::list(headers.iter().map(|(name, _)| name))];
    let edit = move |answer: &mut Answer| {
        let sent = headers_of(answer);
        for (name, value) in &headers {
            sent.entry(name).or_insert_with(|| value.clone());
        }
    };
    Some(Filter::edit(Role::Other, settings, OnReply(edit)))
}

fn known_header(text: &str) -> Result<&'static str, String> {
    let names = HEADERS.map(|(name, ..)| name);
    (names.into_iter().find(|it| it.eq_ignore_ascii_case(text))).ok_or_else(|| {
        let near = nearest(text, names).unwrap_or_default();
        format!("is not a header of SecureHeaders; write a whole name, such as {near}")
    })
}
