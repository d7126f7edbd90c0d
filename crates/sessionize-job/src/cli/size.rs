//! Sizes as people type them.

/// `K`, `M` and `G` are powers of 1024. A bare number is more likely a slip than a count of bytes.
pub(super) fn parse_size(text: &str) -> Result<u64, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    let has_unit = text.ends_with(char::is_alphabetic);
    bytes
        .filter(|bytes| *bytes > 0 && has_unit)
        .ok_or("give a positive number and one of K, M or G, as in 512M")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024() {
        for (text, bytes) in
            [("1K", 1024), ("256M", 256 << 20), ("2gb", 2 << 30), ("0.5GiB", 1 << 29)]
        {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "512", "0M", "G"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
