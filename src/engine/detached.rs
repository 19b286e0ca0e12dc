use std::pin::Pin;
use std::task::{Context, Poll};

/// Work that goes on when whoever waits for it goes away.
///
/// It is spawned only at that moment, so the usual request pays for no hop between tasks.
pub(super) struct Detached<F: Future<Output: Send> + Send + 'static>(Option<Pin<Box<F>>>);

impl<F: Future<Output: Send> + Send + 'static> Detached<F> {
    pub(super) fn new(work: F) -> Self {
        Self(Some(Box::pin(work)))
    }
}

impl<F: Future<Output: Send> + Send + 'static> Future for Detached<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // Taken out while it runs, so that work which panics is not spawned again.
        let Some(mut work) = self.0.take() else { return Poll::Pending };
        let result = work.as_mut().poll(cx);
        self.0 = result.is_pending().then_some(work);
        result
    }
}

impl<F: Future<Output: Send> + Send + 'static> Drop for Detached<F> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}
