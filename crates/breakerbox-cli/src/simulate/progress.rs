//! A progress bar on standard error. It shows only on a terminal, and only once a run proves long.

use std::io::{self, Read};
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::text::shortened;

/// How many calls are played between two updates of the bar, and between two checks of a run's limits.
pub(super) const CALLS_A_STEP: usize = 1024;
const SHOWN_AFTER: Duration = Duration::from_millis(500);

pub(super) struct Progress {
    bar: ProgressBar,
    /// Where the bar goes once it is shown.
    screen: Mutex<Option<ProgressDrawTarget>>,
}

impl Progress {
    /// `length` is in calls or in bytes. With no length, the bar shows the bytes read so far.
    pub(super) fn new(name: &str, length: Option<u64>) -> Self {
        let template = match length {
            Some(_) => "{msg} {wide_bar} {percent:>3}% {eta} left",
            None => "{msg} {decimal_bytes} in {elapsed}",
        };
        let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_message(shortened(name, 30))
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            screen: Mutex::new(Some(ProgressDrawTarget::stderr())),
        }
    }

    pub(super) fn advance(&self, amount: usize) {
        if self.bar.elapsed() >= SHOWN_AFTER
            && let Some(screen) = self.screen.lock().ok().and_then(|mut screen| screen.take())
        {
            self.bar.set_draw_target(screen);
        }
        self.bar.inc(amount as u64);
    }

    /// Advances by each byte that is read from `file`.
    pub(super) fn follow(&self, file: impl Read + Send) -> impl Read + Send {
        Followed {
            file,
            progress: self,
        }
    }
}

struct Followed<'a, R> {
    file: R,
    progress: &'a Progress,
}

impl<R: Read> Read for Followed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file
            .read(buffer)
            .inspect(|bytes| self.progress.advance(*bytes))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[derive(Clone, Debug, Default)]
    struct Screen(Arc<Mutex<String>>);

    #[rustfmt::skip]
    impl indicatif::TermLike for Screen {
        fn width(&self) -> u16 { 80 }
        fn move_cursor_up(&self, _: usize) -> io::Result<()> { Ok(()) }
        fn move_cursor_down(&self, _: usize) -> io::Result<()> { Ok(()) }
        fn move_cursor_right(&self, _: usize) -> io::Result<()> { Ok(()) }
        fn move_cursor_left(&self, _: usize) -> io::Result<()> { Ok(()) }
        fn clear_line(&self) -> io::Result<()> { Ok(()) }
        fn flush(&self) -> io::Result<()> { Ok(()) }
        fn write_line(&self, line: &str) -> io::Result<()> { self.write_str(line) }
        fn write_str(&self, text: &str) -> io::Result<()> {
            self.0.lock().unwrap().push_str(text);
            Ok(())
        }
    }

    #[test]
    fn a_long_run_shows_how_much_has_been_read() {
        let (mut progress, screen) = (Progress::new("calls.csv", Some(200)), Screen::default());
        progress.screen = Mutex::new(Some(ProgressDrawTarget::term_like(Box::new(
            screen.clone(),
        ))));
        progress.bar = progress.bar.with_elapsed(SHOWN_AFTER);
        progress
            .follow(io::repeat(0))
            .read_exact(&mut [0; 50])
            .unwrap();
        let shown = screen.0.lock().unwrap().clone();
        assert!(
            shown.contains("calls.csv") && shown.contains("25%"),
            "{shown}"
        );
    }
}
