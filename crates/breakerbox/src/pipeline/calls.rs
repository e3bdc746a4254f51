//! The ways to run a closure through an async pipeline.

use super::run::run_work;
use super::work::{Classified, RepeatMode, Start};
use crate::{Attempt, Classifier, Error, Judgement, Pipeline};

impl<C> Pipeline<C> {
    /// Runs `call` under the policies. `Ok` is a success and `Err` a failure, unless the pipeline has
    /// [a classifier](Self::with_classifier).
    ///
    /// `call` is called for each attempt that is admitted, and may borrow. The future is `Send` if
    /// `call`, its future and its result are.
    ///
    /// # Errors
    ///
    /// The error of the last attempt that was made, or [`Error::TimedOut`] at the deadline.
    pub async fn run<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl FnMut() -> F,
    ) -> Result<T, Error<E>>
    where
        C: Classifier<T, E>,
    {
        self.run_with(call, self.classify()).await
    }

    /// Like [`run`](Self::run), for a call that consumes its arguments or borrows them mutably. The
    /// call is never retried or hedged.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_once<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl FnOnce() -> F,
    ) -> Result<T, Error<E>>
    where
        C: Classifier<T, E>,
    {
        let mut call = Some(call);
        let start = move |_: Start<'_>| call.take().expect("no second attempt is made")();
        (self.run_classified(RepeatMode::Never, start, self.classify())).await
    }

    /// Like [`run`](Self::run), for a call that wants to know its [`Attempt`]: the number, and the time
    /// that remains.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_attempts<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        mut call: impl FnMut(Attempt) -> F,
    ) -> Result<T, Error<E>>
    where
        C: Classifier<T, E>,
    {
        let start = move |start: Start<'_>| call(start.attempt());
        (self.run_classified(RepeatMode::SideBySide, start, self.classify())).await
    }

    /// Like [`run`](Self::run), with `classify` giving each result an [`Outcome`](crate::Outcome) or a
    /// [`Judgement`]. An `Ok` that is classified as a failure is retried, and the last attempt's
    /// `Ok` is still returned as `Ok`.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_with<T, E, F: Future<Output = Result<T, E>>, J: Into<Judgement>>(
        &self,
        mut call: impl FnMut() -> F,
        classify: impl FnMut(&Result<T, E>) -> J,
    ) -> Result<T, Error<E>> {
        let start = move |_: Start<'_>| call();
        (self.run_classified(RepeatMode::SideBySide, start, classify)).await
    }

    /// Like [`run`](Self::run), with `fallback` getting the cause of any error. No policy applies to
    /// the fallback, not even the deadline.
    ///
    /// # Errors
    ///
    /// The fallback's error.
    pub async fn run_or<T, E, F, Fallback, FallbackError>(
        &self,
        call: impl FnMut() -> F,
        fallback: impl FnOnce(Error<E>) -> Fallback,
    ) -> Result<T, FallbackError>
    where
        C: Classifier<T, E>,
        F: Future<Output = Result<T, E>>,
        Fallback: Future<Output = Result<T, FallbackError>>,
    {
        self.run_or_else(call, self.classify(), fallback).await
    }

    /// Like [`run_or`](Self::run_or), with a classifier as for [`run_with`](Self::run_with).
    ///
    /// # Errors
    ///
    /// The fallback's error.
    pub async fn run_or_else<T, E, F, J, Fallback, FallbackError>(
        &self,
        call: impl FnMut() -> F,
        classify: impl FnMut(&Result<T, E>) -> J,
        fallback: impl FnOnce(Error<E>) -> Fallback,
    ) -> Result<T, FallbackError>
    where
        F: Future<Output = Result<T, E>>,
        J: Into<Judgement>,
        Fallback: Future<Output = Result<T, FallbackError>>,
    {
        let fallback = match self.run_with(call, classify).await {
            Ok(value) => return Ok(value),
            Err(cause) => fallback(cause),
        };
        fallback.await
    }

    pub(super) fn classify<T, E>(&self) -> impl Fn(&Result<T, E>) -> Judgement
    where
        C: Classifier<T, E>,
    {
        |result| self.classifier.classify(result)
    }

    pub(super) fn run_classified<T, E, F: Future<Output = Result<T, E>>, J: Into<Judgement>>(
        &self,
        repeats: RepeatMode,
        call: impl FnMut(Start<'_>) -> F,
        classify: impl FnMut(&Result<T, E>) -> J,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        let work = Classified {
            call,
            classify,
            repeats,
        };
        run_work(&self.policies, &self.options, None, work)
    }
}
