//! Calls that borrow something mutably for as long as they run.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use super::work::{RepeatMode, Start};
use crate::{Classifier, Error, Judgement, Pipeline, unpoisoned};

impl<Rule> Pipeline<Rule> {
    /// Like [`run`](Self::run), for a call that needs a `&mut` of something, such as a connection.
    /// Each attempt borrows the value in turn. Attempts cannot overlap, so a hedge starts no backup.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
    /// use breakerbox::{Breaker, Pipeline};
    /// use tokio::io::AsyncWriteExt;
    ///
    /// let pipeline = Pipeline::builder().breaker(Breaker::new()).build()?;
    /// let mut socket = Vec::new();
    /// pipeline
    ///     .run_mut(&mut socket, |mut socket| async move { socket.write_all(b"PING").await })
    ///     .await?;
    /// assert_eq!(socket, b"PING");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    ///
    /// # Panics
    ///
    /// If an attempt starts while the [`Borrowed`] of an earlier attempt is still kept somewhere else.
    pub async fn run_mut<'a, C: ?Sized, T, E, F: Future<Output = Result<T, E>>>(
        &self,
        value: &'a mut C,
        call: impl FnMut(Borrowed<'a, C>) -> F,
    ) -> Result<T, Error<E>>
    where
        Rule: Classifier<T, E>,
    {
        self.run_mut_with(value, call, self.classify()).await
    }

    /// Like [`run_mut`](Self::run_mut), with a classifier as for [`run_with`](Self::run_with).
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_mut_with<
        'a,
        C: ?Sized,
        T,
        E,
        F: Future<Output = Result<T, E>>,
        J: Into<Judgement>,
    >(
        &self,
        value: &'a mut C,
        mut call: impl FnMut(Borrowed<'a, C>) -> F,
        classify: impl FnMut(&Result<T, E>) -> J,
    ) -> Result<T, Error<E>> {
        let owner = Arc::new(Mutex::new(Some(value)));
        let start = move |_: Start<'_>| call(Borrowed::from(&owner));
        self.run_classified(RepeatMode::InTurn, start, classify)
            .await
    }
}

/// A `&mut C` for one attempt of [`Pipeline::run_mut`]. Dropping it returns the value to the pipeline.
// An `AsyncFnMut` would need no such type, but the compiler cannot prove its future `Send`.
pub struct Borrowed<'a, C: ?Sized> {
    value: Option<&'a mut C>,
    owner: Arc<Mutex<Option<&'a mut C>>>,
}

const HELD: &str = "a `Borrowed` holds its value until it is dropped";

impl<'a, C: ?Sized> Borrowed<'a, C> {
    fn from(owner: &Arc<Mutex<Option<&'a mut C>>>) -> Self {
        let value = unpoisoned(owner.lock()).take();
        assert!(
            value.is_some(),
            "an earlier attempt still holds its `Borrowed`"
        );
        let owner = Arc::clone(owner);
        Self { value, owner }
    }
}

impl<C: ?Sized> Deref for Borrowed<'_, C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.value.as_ref().expect(HELD)
    }
}

impl<C: ?Sized> DerefMut for Borrowed<'_, C> {
    fn deref_mut(&mut self) -> &mut C {
        self.value.as_mut().expect(HELD)
    }
}

impl<C: ?Sized> Drop for Borrowed<'_, C> {
    fn drop(&mut self) {
        *unpoisoned(self.owner.lock()) = self.value.take();
    }
}

impl<C: ?Sized> fmt::Debug for Borrowed<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Borrowed").finish_non_exhaustive()
    }
}

/// Redis commands take `&mut impl ConnectionLike`, and so do not look through `Deref`.
#[cfg(feature = "redis")]
impl<C: redis::aio::ConnectionLike + ?Sized> redis::aio::ConnectionLike for Borrowed<'_, C> {
    fn req_packed_command<'a>(
        &'a mut self,
        command: &'a redis::Cmd,
    ) -> redis::RedisFuture<'a, redis::Value> {
        C::req_packed_command(self, command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a redis::Pipeline,
        offset: usize,
        count: usize,
    ) -> redis::RedisFuture<'a, Vec<redis::Value>> {
        C::req_packed_commands(self, commands, offset, count)
    }

    fn get_db(&self) -> i64 {
        C::get_db(self)
    }
}
