//! A configured filter: its name, its role in access control, and what it does.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use breakerbox::internals::describe::{Field, Fields};
use http::HeaderName;

use super::chain::{Chain, Edit, Wrap};
use super::handover::StartingRoute;
use crate::config::Address;

/// A filter's role in access control. Every filter must state a role, so that no filter that
/// authorizes is overlooked.
#[derive(Clone, PartialEq)]
pub(crate) enum Role {
    /// The filter refuses requests that are not authorized, and sets these identity headers.
    Authorizes(Vec<HeaderName>),
    /// The filter sets this identity header.
    Identifies(HeaderName),
    /// The filter judges, limits or repeats calls to the upstream, and may answer in its place. It
    /// always runs after the filters that authorize.
    GuardsUpstream,
    /// The filter runs before all others, so that every bulkhead sees the priority.
    SetsPriority,
    Other,
}

/// The settings of a filter that waits or repeats.
pub(super) trait WrapSpec: Any + Send + Sync {
    /// The settings for `check` and the dashboard, without any secret.
    fn describe(&self) -> Fields;

    /// The server that the filter itself sends requests to.
    fn server(&self) -> Option<&Address> {
        None
    }

    /// Makes the filter for one route of the running gateway. This cannot fail, so the settings must
    /// be checked when they are read.
    fn start(&self, route: &mut StartingRoute<'_, '_>) -> Box<dyn Wrap>;
}

/// One filter of a route, as configured.
#[derive(Clone)]
pub struct Filter {
    /// The name is filled in from the filter's `Syntax`.
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    work: FilterWork,
}

#[derive(Clone)]
enum FilterWork {
    Edit(Arc<dyn Edit>, Arc<Fields>),
    Wrap(Arc<dyn WrapSpec>),
}

impl Filter {
    /// `settings` are for `check`, and must hold no secret.
    pub(super) fn edit(role: Role, settings: Fields, edit: impl Edit + 'static) -> Self {
        let (name, work) = ("", FilterWork::Edit(Arc::new(edit), Arc::new(settings)));
        Self { name, role, work }
    }

    pub(super) fn wrap(role: Role, spec: impl WrapSpec) -> Self {
        let (name, work) = ("", FilterWork::Wrap(Arc::new(spec)));
        Self { name, role, work }
    }

    pub(crate) fn authorizes(&self) -> bool {
        matches!(self.role, Role::Authorizes(_))
    }

    /// The headers in which the filter tells the upstream who the client is. No client may send them.
    pub(crate) fn identity_headers(&self) -> &[HeaderName] {
        match &self.role {
            Role::Authorizes(names) => names,
            Role::Identifies(name) => std::slice::from_ref(name),
            Role::GuardsUpstream | Role::SetsPriority | Role::Other => &[],
        }
    }

    fn wrap_spec(&self) -> Option<&dyn WrapSpec> {
        match &self.work {
            FilterWork::Wrap(spec) => Some(&**spec),
            FilterWork::Edit(..) => None,
        }
    }

    /// The filter's settings, if they have the type `T`.
    pub(crate) fn spec<T: Any>(&self) -> Option<&T> {
        (self.wrap_spec()? as &dyn Any).downcast_ref()
    }

    pub(super) fn set_spec(&mut self, spec: impl WrapSpec) {
        self.work = FilterWork::Wrap(Arc::new(spec));
    }

    pub(crate) fn is_wrap(&self) -> bool {
        self.wrap_spec().is_some()
    }

    pub(crate) fn server(&self) -> Option<&Address> {
        self.wrap_spec()?.server()
    }

    /// The status that a `SetStatus` filter gives to replies.
    pub(crate) fn new_status(&self) -> Option<u16> {
        (self.name == "SetStatus").then(|| self.describe()[0].1.to_string().parse().ok())?
    }

    pub(crate) fn describe(&self) -> Fields {
        match &self.work {
            FilterWork::Edit(_, settings) => settings.to_vec(),
            FilterWork::Wrap(spec) => spec.describe(),
        }
    }

    /// Starts the filter, and puts it at the end of `chain`.
    pub(crate) fn start(&self, chain: &mut Chain, route: &mut StartingRoute<'_, '_>) {
        match &self.work {
            FilterWork::Edit(edit, _) => chain.push_edit(Arc::clone(edit)),
            FilterWork::Wrap(spec) => chain.push_wrap(spec.start(route)),
        }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Field::from(self.describe()).to_string() {
            settings if settings.is_empty() => f.write_str(self.name),
            settings => write!(f, "{}: {settings}", self.name),
        }
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
