//! Google's own client, unchanged.

use crate::support::*;

#[test]
fn googles_python_client_works_over_rest() {
    let up = Up::start(Options::default());
    let mut script = python("tests/e2e/topics/google_client_check.py");
    script.arg(up.admin_address().to_string());
    assert_eq!(finish(&mut script).success(), "checked\n");
}
