//! The rule by which a pipeline judges the results of its calls.

use std::sync::Arc;

use crate::{Judgement, Outcome};

/// Judges the results of a pipeline's calls. Pass a classifier to
/// [`with_classifier`](crate::Pipeline::with_classifier).
///
/// A function from `&Result<T, E>` to an [`Outcome`] or a [`Judgement`] is a classifier. For calls
/// that give values of different types, use an [`ErrorClassifier`].
pub trait Classifier<T, E> {
    /// What the result means to the breaker, and to a retry or a hedge.
    fn classify(&self, result: &Result<T, E>) -> Judgement;
}

impl<T, E, J: Into<Judgement>, F: Fn(&Result<T, E>) -> J> Classifier<T, E> for F {
    fn classify(&self, result: &Result<T, E>) -> Judgement {
        self(result).into()
    }
}

/// Takes `Ok` for a success, and `Err` for a failure.
#[derive(Clone, Copy, Debug, Default)]
pub struct DefaultClassifier;

impl<T, E> Classifier<T, E> for DefaultClassifier {
    #[inline]
    fn classify(&self, result: &Result<T, E>) -> Judgement {
        Outcome::of(result).into()
    }
}

/// Takes any `Ok` for a success, and asks a function about each error.
pub struct ErrorClassifier<E>(Arc<dyn Fn(&E) -> Judgement + Send + Sync>);

impl<E> ErrorClassifier<E> {
    /// `classify` gives each error an [`Outcome`] or a [`Judgement`].
    pub fn new<J: Into<Judgement>>(classify: impl Fn(&E) -> J + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |error| classify(error).into()))
    }
}

impl<T, E> Classifier<T, E> for ErrorClassifier<E> {
    fn classify(&self, result: &Result<T, E>) -> Judgement {
        match result {
            Ok(_) => Outcome::Success.into(),
            Err(error) => self.0(error),
        }
    }
}

impl<E> Clone for ErrorClassifier<E> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

opaque_debug!(ErrorClassifier<E>);
