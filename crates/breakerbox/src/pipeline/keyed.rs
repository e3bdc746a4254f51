//! A pipeline for each key.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::Policies;
use crate::config_error::require;
use crate::registry::{Attached, Preference};
use crate::report::Reporter;
use crate::{
    BlockingPipeline, Breaker, Bulkhead, ConfigError, Hedge, Pipeline, RateLimiter, Registry,
};

/// A [`Pipeline`] for each host, tenant or other key, from
/// [`build_keyed`](crate::PipelineBuilder::build_keyed). Clones share their pipelines.
///
/// Keys share nothing: one that hangs fills only its own bulkhead, and spends only its own retries.
/// A key's policies are kept beside its breaker in the [`Registry`], and are evicted with it. They
/// have the key as their name, and the policies that they are copies of count for all keys together.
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
    /// Set if the pipeline is adaptive.
    preference: Option<Arc<Preference>>,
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
        preference: Option<Preference>,
    ) -> Result<Self, ConfigError> {
        let range = "left out of a keyed pipeline, whose breakers come from the registry";
        require(template.breaker.is_none(), "breaker", "set", range)?;
        Ok(Self {
            template,
            registry,
            preference: preference.map(Arc::new),
            pipeline: PhantomData,
        })
    }

    /// The registry that holds its keys' breakers.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The policies of each key that the registry holds.
    pub(super) fn all(&self) -> impl Iterator<Item = Arc<Policies>> {
        let all = self.registry.all_attached(&self.template);
        all.into_iter().map(as_policies)
    }

    pub(super) fn template(&self) -> &Policies {
        self.template
            .downcast_ref()
            .expect("it was made from policies")
    }

    fn policies(&self, key: &str) -> Arc<Policies> {
        let copy = |breaker: &Breaker| Arc::new(copy_for(self.template(), breaker)) as Attached;
        let preference = self.preference.as_deref();
        as_policies(
            self.registry
                .attached(key, preference, &self.template, copy),
        )
    }
}

fn as_policies(attached: Attached) -> Arc<Policies> {
    (attached.downcast()).expect("only policies are attached to this template")
}

fn copy_for(template: &Policies, breaker: &Breaker) -> Policies {
    let mut copy = template.clone();
    copy.breaker = Some(breaker.clone());
    copy.rate_limiter.iter_mut().for_each(RateLimiter::detach);
    copy.bulkhead.iter_mut().for_each(Bulkhead::detach);
    let mut retry_budget = copy.retry.as_mut().and_then(|retry| retry.budget.as_mut());
    retry_budget.iter_mut().for_each(|budget| budget.detach());
    if let Some(Hedge {
        budget: Some(budget),
        earns,
        ..
    }) = &mut copy.hedge
    {
        match retry_budget {
            // It shared the retry's budget, and still does.
            Some(shared) if !*earns => budget.share_tokens_of(shared),
            _ => budget.detach(),
        }
    }
    copy.visit_reporters(&breaker.name().into(), Reporter::name_for_key);
    copy.share_timeout();
    copy
}

impl<P> Clone for KeyedPipeline<P> {
    fn clone(&self) -> Self {
        Self {
            template: Arc::clone(&self.template),
            registry: self.registry.clone(),
            preference: self.preference.clone(),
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
