//! The shape of the file: `key value` pairs, `NAME { pairs }` blocks and `//` comments.

use super::Fault;
use crate::file::lines;

#[derive(Clone, Copy, Debug)]
pub(super) struct Word<'a> {
    pub text: &'a str,
    pub line: usize,
}

#[derive(Debug)]
pub(super) struct Setting<'a> {
    /// In lower case.
    pub key: String,
    pub value: Word<'a>,
    /// The line of the key.
    pub line: usize,
}

#[derive(Debug)]
pub(super) struct Block<'a> {
    pub name: Word<'a>,
    pub settings: Vec<Setting<'a>>,
}

#[derive(Debug, Default)]
pub(super) struct Document<'a> {
    pub settings: Vec<Setting<'a>>,
    pub blocks: Vec<Block<'a>>,
}

pub(super) fn parse(text: &str) -> Result<Document<'_>, Fault> {
    if let Some(word) = words(text).find(|word| word.text.starts_with('#')) {
        return Err((word.line, "a comment starts with //, not with #".into()));
    }
    let mut document = Document::default();
    let mut open: Option<Block> = None;
    let mut words = words(text);
    while let Some(word) = words.next() {
        let fault = |message: String| Err((word.line, message));
        match word.text {
            "{" => return fault("a cache needs a name before its {".into()),
            "}" if open.is_none() => return fault("this } closes no cache".into()),
            "}" => document.blocks.extend(open.take()),
            key => match (words.next(), &mut open) {
                (None | Some(Word { text: "}", .. }), _) => {
                    return fault(format!("{key:?} has no value"));
                }
                (Some(Word { text: "{", .. }), Some(block)) => return Err(unclosed(block)),
                (Some(Word { text: "{", .. }), None) => {
                    open = Some(Block {
                        name: word,
                        settings: Vec::new(),
                    });
                }
                (Some(value), block) => {
                    let settings = block.as_mut().map(|block| &mut block.settings);
                    settings.unwrap_or(&mut document.settings).push(Setting {
                        key: key.to_ascii_lowercase(),
                        value,
                        line: word.line,
                    });
                }
            },
        }
    }
    open.map_or(Ok(document), |block| Err(unclosed(&block)))
}

fn unclosed(block: &Block) -> Fault {
    let Word { text, line } = block.name;
    (line, format!("cache {text:?} has no closing }}"))
}

fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    lines(text).zip(1..).flat_map(|(text, line)| {
        let code = text.split_once("//").map_or(text, |(code, _)| code);
        let words = code.split_whitespace().flat_map(split_at_braces);
        words.map(move |text| Word { text, line })
    })
}

fn split_at_braces(word: &str) -> impl Iterator<Item = &str> {
    const BRACES: [char; 2] = ['{', '}'];
    let pieces = word.split_inclusive(BRACES).flat_map(|piece| {
        let (before, brace) = piece.split_at(piece.trim_end_matches(BRACES).len());
        [before, brace]
    });
    pieces.filter(|piece| !piece.is_empty())
}
