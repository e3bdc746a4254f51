//! A pipeline for each key.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::Policies;
use crate::config_error::require;
use crate::registry::Attached;
use crate::{BlockingPipeline, Breaker, ConfigError, Pipeline, Registry, Retry, Settings};

/// A [`Pipeline`] for each host, tenant or other key, from
/// [`build_keyed`](crate::PipelineBuilder::build_keyed). Clones share their pipelines.
///
/// Keys share nothing: one that hangs fills only its own bulkhead, and spends only its own retries.
/// A key's policies are kept beside its breaker in the [`Registry`], and are evicted with it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// use breakerbox::{Bulkhead, Pipeline, Registry};
///
/// let registry = Registry::new();
/// let hosts = Pipeline::builder().bulkhead(Bulkhead::new(20)?).build_keyed(registry.clone())?;
///
/// let reply = hosts.get("eu.example.com").run(|| async { Err::<(), _>("refused") }).await;
/// assert!(reply.is_err());
/// assert_eq!(registry.get("eu.example.com").failures(), 1);
/// # Ok(()) }
/// ```
pub struct KeyedPipeline<P = Pipeline> {
    /// The `Policies` to copy. It also tells this one's copies from another's in the same registry.
    template: Attached,
    registry: Registry,
    pipeline: PhantomData<fn() -> P>,
}

impl KeyedPipeline {
    /// The pipeline of this key, made if there is none.
    pub fn get(&self, key: &str) -> Pipeline {
        let policies = self.policies(key);
        Pipeline { policies }
    }

    pub(crate) fn template_pipeline(&self) -> Pipeline {
        let policies = Arc::new(self.template().clone());
        Pipeline { policies }
    }
}

impl KeyedPipeline<BlockingPipeline> {
    /// The pipeline of this key, made if there is none.
    pub fn get(&self, key: &str) -> BlockingPipeline {
        let policies = self.policies(key);
        BlockingPipeline { policies }
    }
}

impl<P> KeyedPipeline<P> {
    pub(super) fn new(
        template: Arc<Policies>,
        registry: Registry,
        is_adaptive: bool,
    ) -> Result<Self, ConfigError> {
        let range = "left out of a keyed pipeline, whose breakers come from the registry";
        require(template.breaker.is_none(), "breaker", "set", range)?;
        if is_adaptive && !registry.has_chosen_defaults() {
            registry.set_defaults(Settings::adaptive())?;
        }
        Ok(Self {
            template,
            registry,
            pipeline: PhantomData,
        })
    }

    /// The registry that holds its keys' breakers.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    fn template(&self) -> &Policies {
        self.template
            .downcast_ref()
            .expect("it was made from policies")
    }

    fn policies(&self, key: &str) -> Arc<Policies> {
        let copy = |breaker: &Breaker| Arc::new(copy_for(self.template(), breaker)) as Attached;
        let policies = self.registry.attached(key, &self.template, copy);
        policies
            .downcast()
            .expect("only policies are attached to this template")
    }
}

fn copy_for(template: &Policies, breaker: &Breaker) -> Policies {
    let name = breaker.name().into();
    let mut copy = Policies {
        retry: template.retry.as_ref().map(Retry::fresh_copy),
        rate_limiter: template
            .rate_limiter
            .as_ref()
            .map(|limiter| limiter.fresh_copy(&name)),
        bulkhead: template
            .bulkhead
            .as_ref()
            .map(|bulkhead| bulkhead.fresh_copy(&name)),
        breaker: Some(breaker.clone()),
        ..template.clone()
    };
    if let Some(hedge) = &mut copy.hedge {
        hedge.budget = match (&copy.retry, hedge.earns) {
            // It shared the retry's budget, and still does.
            (Some(retry), false) => retry.budget.clone(),
            _ => hedge.budget.as_ref().map(|budget| budget.fresh_copy()),
        };
    }
    copy.share_timeout();
    copy
}

impl<P> Clone for KeyedPipeline<P> {
    fn clone(&self) -> Self {
        Self {
            template: Arc::clone(&self.template),
            registry: self.registry.clone(),
            pipeline: PhantomData,
        }
    }
}

impl<P> fmt::Debug for KeyedPipeline<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedPipeline")
            .field("template", self.template())
            .field("registry", &self.registry)
            .finish()
    }
}
