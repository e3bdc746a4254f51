//! Adapts the parser's input to Spring's rule for comments: after a quoted value or a bracket, `#`
//! needs no blank before it, as in `"text"# note`.

use granit_parser::input::{SkipTabs, WhitespaceResult, is_breakz};
use granit_parser::{BorrowedInput, ErrorKind, Input, StrInput};

pub(super) struct SpringInput<'a>(StrInput<'a>);

impl<'a> SpringInput<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self(StrInput::new(text))
    }
}

macro_rules! delegate {
    ($(fn $name:ident(self: $receiver:ty $(, $argument:ident: $kind:ty)*) $(-> $result:ty)?;)*) => {
        $(fn $name(self: $receiver $(, $argument: $kind)*) $(-> $result)? {
            self.0.$name($($argument),*)
        })*
    };
}

impl Input for SpringInput<'_> {
    delegate! {
        fn lookahead(self: &mut Self, count: usize);
        fn buflen(self: &Self) -> usize;
        fn bufmaxlen(self: &Self) -> usize;
        fn raw_read_ch(self: &mut Self) -> char;
        fn raw_read_non_breakz_ch(self: &mut Self) -> Option<char>;
        fn skip(self: &mut Self);
        fn skip_n(self: &mut Self, count: usize);
        fn peek(self: &Self) -> char;
        fn peek_nth(self: &Self, n: usize) -> char;
        fn byte_offset(self: &Self) -> Option<usize>;
        fn slice_bytes(self: &Self, start: usize, end: usize) -> Option<&str>;
    }

    fn skip_ws_to_eol(&mut self, tabs: SkipTabs) -> (usize, Result<WhitespaceResult, ErrorKind>) {
        let (mut skipped, blanks) = self.skip_ws_to_eol_blanks(tabs);
        if self.look_ch() == '#' {
            while !is_breakz(self.look_ch()) {
                self.skip();
                skipped += 1;
            }
        }
        (skipped, Ok(blanks))
    }

    fn skip_ws_to_eol_blanks(&mut self, tabs: SkipTabs) -> (usize, WhitespaceResult) {
        match self.look_ch() {
            '#' => (0, WhitespaceResult::new(false, true)),
            _ => self.0.skip_ws_to_eol_blanks(tabs),
        }
    }
}

impl<'a> BorrowedInput<'a> for SpringInput<'a> {
    fn slice_borrowed(&self, start: usize, end: usize) -> Option<&'a str> {
        self.0.slice_borrowed(start, end)
    }
}
