//! The `missions` example, run as a user would.

mod support;

#[test]
#[ignore = "needs the sandbox"]
fn two_providers_make_the_same_change() {
    let output = support::example("missions").output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{stdout}{stderr}");
    let change =
        "--- a/greet.sh\n+++ b/greet.sh\n@@ -1 +1 @@\n-echo Helo\n+echo Hello\nstatus: Done\n";
    let ending = "Example Agent does not perform media export\n2 receipts\n";
    assert_eq!(
        stdout,
        format!("== Built-in agent\n{change}== Example Agent\n{change}{ending}")
    );
}
