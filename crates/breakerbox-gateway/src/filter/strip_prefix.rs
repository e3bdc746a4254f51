//! `StripPrefix` and `StripContextPath` drop leading path segments.

use breakerbox_config::source::scalar::whole;

use super::prelude::*;

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("StripPrefix", &["parts"], |args, _| {
        Some(filter(args.parse("parts", whole(0, 1_000)).unwrap_or(1)))
    }),
    Syntax("StripContextPath", &[], |_, reader| {
        Some(filter(reader.route.get().base_segments))
    }),
];

fn filter(parts: usize) -> Filter {
    let settings = fields!["parts": parts as u64];
    // As in Spring, empty segments are removed too, and a trailing slash stays.
    let edit = move |request: &mut Request, _: &Context<'_>| {
        let path = request.path();
        let mut stripped = String::with_capacity(path.len());
        for segment in path.split('/').filter(|it| !it.is_empty()).skip(parts) {
            stripped.extend(["/", segment]);
        }
        if stripped.is_empty() || path.ends_with('/') {
            stripped.push('/');
        }
        request.set_path(&stripped)?;
        Ok(None)
    };
    Filter::edit(Role::Other, settings, edit)
}
