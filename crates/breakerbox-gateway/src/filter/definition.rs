//! A configured filter: its name, its role in access control, and its action.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::describe::{Field, Fields};
use breakerbox::{ConfigError, Registry};
use http::HeaderName;

use super::chain::{Edit, Step, Wrap};
use crate::config::Address;
use crate::judge::{Judge, Results};
use crate::upstream::Service;

/// A filter's role in access control. Every filter must state it, so that none is forgotten.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) role: Role,
    /// The headers in which the filter tells the upstream who the client is. No client may send them.
    pub(crate) identity_headers: Vec<HeaderName>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The filter refuses requests that are not authorized.
    Authorizes,
    /// The filter judges, limits or repeats calls to the upstream, and may answer in its place. It
    /// always runs after the filters that authorize.
    GuardsUpstream,
    /// The filter runs before all others, so that every bulkhead sees the priority.
    SetsPriority,
    Other,
}

impl Access {
    pub(super) const NONE: Self = Self::new(Role::Other, Vec::new());
    pub(super) const GUARDS_UPSTREAM: Self = Self::new(Role::GuardsUpstream, Vec::new());

    pub(super) const fn new(role: Role, identity_headers: Vec<HeaderName>) -> Self {
        Self {
            role,
            identity_headers,
        }
    }
}

/// The settings of a filter that waits or repeats. Each route builds its own [`Wrap`] from them.
pub(super) trait WrapSpec: Any + Send + Sync {
    /// The settings for `check` and the dashboard, without any secret.
    fn describe(&self) -> Fields;

    fn prepare(&self, route: &mut Preparation<'_>) -> Result<Box<dyn Wrap>, ConfigError>;
}

/// What a filter may use while its route is prepared.
pub(crate) struct Preparation<'a> {
    pub(crate) response_timeout: Option<Duration>,
    pub(crate) registry: &'a Registry,
    /// Makes the service for an address that the filter itself sends to.
    pub(crate) service_at: &'a mut dyn FnMut(&Address) -> Service,
}

impl Preparation<'_> {
    /// A placeholder judge, which the filter replaces in [`Wrap::commit`].
    pub(super) fn judge(&self) -> Arc<Judge> {
        Judge::of_route(self.registry, None, false, Results::default())
    }
}

/// One filter of a route, as configured.
#[derive(Clone)]
pub struct Filter {
    pub(crate) name: &'static str,
    pub(crate) access: Access,
    action: Action,
}

#[derive(Clone)]
enum Action {
    Edit(Arc<dyn Edit>, Arc<Fields>),
    Wrap(Arc<dyn WrapSpec>),
}

impl Filter {
    /// `settings` are for `check`, and must hold no secret.
    pub(super) fn edit(access: Access, settings: Fields, edit: impl Edit + 'static) -> Self {
        Self::new(access, Action::Edit(Arc::new(edit), Arc::new(settings)))
    }

    pub(super) fn wrap(access: Access, spec: impl WrapSpec) -> Self {
        Self::new(access, Action::Wrap(Arc::new(spec)))
    }

    /// The name is filled in from the filter's `Syntax`.
    fn new(access: Access, action: Action) -> Self {
        Self {
            name: "",
            access,
            action,
        }
    }

    /// The filter's settings, if they have the type `T`.
    pub(crate) fn spec<T: Any>(&self) -> Option<&T> {
        match &self.action {
            Action::Wrap(spec) => (&**spec as &dyn Any).downcast_ref(),
            Action::Edit(..) => None,
        }
    }

    /// The status that a `SetStatus` filter gives to replies.
    pub(crate) fn new_status(&self) -> Option<u16> {
        match (self.name, &self.action) {
            ("SetStatus", Action::Edit(_, settings)) => settings[0].1.to_string().parse().ok(),
            _ => None,
        }
    }

    pub(super) fn set_spec(&mut self, spec: impl WrapSpec) {
        self.action = Action::Wrap(Arc::new(spec));
    }

    pub(crate) fn is_wrap(&self) -> bool {
        matches!(self.action, Action::Wrap(_))
    }

    pub(crate) fn describe(&self) -> Fields {
        match &self.action {
            Action::Edit(_, settings) => settings.to_vec(),
            Action::Wrap(spec) => spec.describe(),
        }
    }

    pub(crate) fn prepare(&self, route: &mut Preparation<'_>) -> Result<Step, ConfigError> {
        Ok(match &self.action {
            Action::Edit(edit, _) => Step::Edit(Arc::clone(edit)),
            Action::Wrap(spec) => Step::Wrap(spec.prepare(route)?),
        })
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
