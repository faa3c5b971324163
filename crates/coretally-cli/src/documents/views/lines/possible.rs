//! The false sharing that a run did not have, but that another address or longer lines would bring.

use coretally_core::text::Outline;
use coretally_model::views::Name;
use coretally_model::views::lines::{
    Cause, Group, LONG_LINE_BYTES, PossibleSharing, Sharing, path,
};

/// For each cause.
const USUAL_PAIRS: usize = 2;

/// Leaves out the data that is falsely shared already, in one of `groups`.
pub(super) fn add(outline: &mut Outline, possible: &[PossibleSharing], groups: &[&Group]) {
    let falsely_shared = groups.iter().filter(|group| group.sharing != Sharing::True);
    let known = Vec::from_iter(
        falsely_shared
            .flat_map(|group| &group.members)
            .flat_map(|m| &m.data),
    );
    let is_known = |name: &Name| {
        name.symbol
            .as_ref()
            .is_some_and(|name| known.contains(&&path::general(name)))
    };
    let sentence = |(cause, lead): (Cause, String)| {
        let own = possible.iter().filter(|pair| pair.cause == cause);
        let own = Vec::from_iter(own.filter(|pair| !is_known(&pair.written)));
        let shown = Vec::from_iter(own.iter().take(USUAL_PAIRS).map(|pair| describe(pair)));
        let more = match own.len() - shown.len() {
            0 => String::new(),
            more => format!("; and {more} more"),
        };
        (!own.is_empty()).then(|| format!("{lead}: {}{more}.", shown.join("; ")))
    };
    let causes = [
        (
            Cause::Alignment,
            "At another address that their alignment allows".into(),
        ),
        (
            Cause::LongLines,
            format!("With {LONG_LINE_BYTES}-byte lines, as on Apple's processors"),
        ),
    ];
    let sentences = Vec::from_iter(causes.into_iter().filter_map(sentence));
    if !sentences.is_empty() {
        outline.heading("False sharing that this run did not have, but another could");
        sentences.into_iter().for_each(|text| outline.text(text));
    }
}

fn describe(pair: &PossibleSharing) -> String {
    let [written, other] = [&pair.written, &pair.other].map(|name| match &name.symbol {
        Some(symbol) => path::brief(&path::general(symbol)),
        None => name.address.to_string(),
    });
    match written == other {
        true => format!("neighbouring copies of {written}"),
        false => format!("{written} and {other}"),
    }
}
