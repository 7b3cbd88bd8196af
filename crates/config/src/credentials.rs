//! Decides which secrets are credentials. Only those are masked in results, where a false positive would alter
//! the user's data.

/// A shorter value is likely to occur in unrelated text.
const MIN_CREDENTIAL_BYTES: usize = 8;
const CREDENTIAL_WORDS: [&str; 7] = ["auth", "authorization", "cookie", "pass", "pat", "pwd", "signature"];
/// These also end a compound word, as in `PGPASSWORD` or `apiKey`.
const CREDENTIAL_SUFFIXES: [&str; 8] =
    ["credential", "credentials", "key", "passphrase", "passwd", "password", "secret", "token"];
/// The last word of a name that describes a credential, as in `AUTH_TYPE`.
const ATTRIBUTE_WORDS: [&str; 17] = [
    "dir", "domain", "email", "file", "header", "host", "id", "method", "mode", "name", "path", "provider",
    "scheme", "scopes", "type", "user", "username",
];
/// The prefixes that well-known services give their tokens.
const TOKEN_PREFIXES: [&str; 9] =
    ["ghp_", "gho_", "github_pat_", "glpat-", "ntn_", "sk-", "sk_live_", "xoxb-", "xoxp-"];

/// Returns true if the variable, header, flag or query parameter `name` with `value` holds a credential.
pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    let names_credential = |word: &&str| {
        CREDENTIAL_WORDS.contains(word) || CREDENTIAL_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))
    };
    let has_credential_name = words.iter().any(names_credential)
        && !words.last().is_some_and(|word| ATTRIBUTE_WORDS.contains(word));
    let has_token_prefix = value.len() >= 20 && TOKEN_PREFIXES.iter().any(|prefix| value.starts_with(prefix));
    value.len() >= MIN_CREDENTIAL_BYTES && (has_credential_name || has_token_prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_must_denote_the_credential_itself() {
        for name in
            ["GITHUB_TOKEN", "x-api-key", "--apiKey", "PGPASSWORD", "SECRET_KEY_BASE", "authorization"]
        {
            assert!(is_credential(name, "0123456789") && !is_credential(name, "short"), "{name}");
        }
        for name in
            ["GIT_AUTHOR_NAME", "AUTH_TYPE", "MAX_TOKENS", "KEYBOARD", "WORKSPACE", "AWS_ACCESS_KEY_ID"]
        {
            assert!(!is_credential(name, "0123456789"), "{name}");
        }
        assert!(is_credential("GH", "ghp_0123456789abcdefghij"));
    }
}
