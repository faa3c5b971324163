//! What an HTML page shows beside its tables.

use maud::Markup;

pub(crate) struct Picture {
    pub(super) title: String,
    /// Where its figures came from, such as `estimated`.
    pub(super) source: String,
    pub(super) note: Option<String>,
    /// How many of the page's headings come before it.
    pub(super) section: usize,
    /// Whether it takes the page's whole width.
    pub(super) wide: bool,
    pub(super) drawing: Drawing,
}

pub(crate) enum Drawing {
    /// SVG or HTML that becomes part of the page, and takes its colours from `page.css`.
    Inline(Markup),
    /// One number, written large.
    Headline(String),
    /// An SVG file with scripts of its own. It runs in a frame that can't reach the page.
    Interactive { svg: String, pixels_high: usize },
}

impl Picture {
    pub(crate) fn new(title: impl Into<String>, source: impl ToString, drawing: Drawing) -> Self {
        Self {
            title: title.into(),
            source: source.to_string(),
            note: None,
            section: 0,
            wide: matches!(drawing, Drawing::Interactive { .. }),
            drawing,
        }
    }

    /// Says how to read it.
    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.note = Some(note.into());
        self
    }

    /// Puts it under the page's heading of this number, counted from 1, and not at the top.
    pub(crate) fn in_section(mut self, section: usize) -> Self {
        self.section = section;
        self
    }

    pub(super) fn is_headline(&self) -> bool {
        matches!(self.drawing, Drawing::Headline(_))
    }

    pub(crate) fn wide(mut self, wide: bool) -> Self {
        self.wide = wide;
        self
    }
}
