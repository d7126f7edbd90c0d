//! The abbreviations of time zones that stand for one offset.

/// Minutes ahead of UTC. `CST`, `CDT` and `IST` are each several zones' own. The Philippines share `PST`.
const OFFSETS: [(i64, &str); 24] = [
    (-600, "HST"),
    (-540, "AKST HDT"),
    (-480, "PST AKDT"),
    (-420, "MST PDT"),
    (-360, "MDT"),
    (-300, "EST"),
    (-240, "EDT AST"),
    (-210, "NST"),
    (-180, "ADT BRT"),
    (-150, "NDT"),
    (0, "WET"),
    (60, "CET MET BST WEST WAT"),
    (120, "CEST MEST EET CAT SAST"),
    (180, "EEST MSK EAT IDT"),
    (300, "PKT"),
    (420, "WIB ICT"),
    (480, "HKT SGT AWST WITA"),
    (540, "JST KST WIT"),
    (570, "ACST"),
    (600, "AEST CHST"),
    (630, "ACDT"),
    (660, "AEDT"),
    (720, "NZST"),
    (780, "NZDT"),
];

/// The seconds by which clocks are ahead of UTC.
pub(super) fn offset_of(abbreviation: &[u8]) -> Option<i64> {
    let is_among = |names: &str| {
        names.split(' ').any(|name| name.as_bytes().eq_ignore_ascii_case(abbreviation))
    };
    OFFSETS.iter().find(|(_, names)| is_among(names)).map(|(minutes, _)| minutes * 60)
}
