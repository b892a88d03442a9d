//! Reads a URL, and tries it once.

use std::io::{self, ErrorKind};

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::database::DEFAULT_TIMEOUT;
use super::error::{driver_error, error_at};

/// Those of `psql`'s parameters that the driver knows.
const PARAMETERS: [&str; 12] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

pub(super) async fn checked_options(url: &str) -> io::Result<PgConnectOptions> {
    let url = url.to_owned();
    // Parsing reads the password file.
    let options = spawn_blocking(move || parse(&url)).await??;

    // A pool would try in silence until its timeout, and then not say what was wrong.
    let probe = async { options.connect().await?.close().await };
    let Ok(probed) = timeout(DEFAULT_TIMEOUT, probe).await else {
        let cause = format!("it has not answered in {DEFAULT_TIMEOUT:?}");
        return Err(error_at(&options, ErrorKind::TimedOut, cause));
    };
    probed.map_err(|error| driver_error(&options, &error))?;
    Ok(options)
}

/// No error quotes the URL, as it may hold a password.
fn parse(url: &str) -> io::Result<PgConnectOptions> {
    let invalid = |cause: &str| {
        let cause = format!(
            "the Postgres URL {cause}; write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ / ? # % \
             inside a part percent-encoded"
        );
        io::Error::new(ErrorKind::InvalidInput, cause)
    };
    let url = url.trim_start_matches('\u{feff}').trim();
    let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
        return Err(invalid("has no `postgres://`"));
    };
    // A password that holds one of these would be read in part as the address, and be sent there and shown in errors.
    let after_address = rest.split_once(['/', '?', '#']);
    if after_address.is_some_and(|(_, after)| after.contains('@')) {
        return Err(invalid("has an @ after its address"));
    }
    check_parameters(rest)?;
    url.parse()
        .map_err(|error| invalid(&format!("is malformed ({error})")))
}

/// The driver would log an unknown parameter with its value, and go on. With `sslmode` misspelt, it would check no
/// certificate.
fn check_parameters(url: &str) -> io::Result<()> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let is_known = |pair: &str| {
        let name = pair.split_once('=').map_or(pair, |(name, _)| name);
        pair.is_empty() || PARAMETERS.contains(&name)
    };
    if query.split('&').all(is_known) {
        return Ok(());
    }
    let cause = format!(
        "the Postgres URL has a parameter that is not supported; remove any but {}",
        PARAMETERS.join(", ")
    );
    Err(io::Error::new(ErrorKind::InvalidInput, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_read_from_a_file_is_taken() {
        let options = parse("\u{feff}postgresql://me:p%40ss@localhost:6543/app\r\n\r\n").unwrap();
        assert_eq!(options.get_host(), "localhost");
        assert_eq!(options.get_port(), 6543);
        assert_eq!(options.get_database(), Some("app"));
    }

    #[test]
    fn no_part_of_an_unescaped_password_becomes_the_address_or_an_error() {
        let pieces = [
            "zq", "777", "@", "/", "?", "#", ":", "%", "&", "=", " ", "[", "\\",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let password: String = (0..5).filter_map(|_| random.choice(pieces)).collect();
            match parse(&format!("postgres://me:{password}@localhost:6543/app")) {
                Ok(options) => {
                    let address = (options.get_host(), options.get_port());
                    assert_eq!(address, ("localhost", 6543), "{password}");
                }
                Err(error) => {
                    let error = error.to_string();
                    assert!(!error.contains("zq") && !error.contains("777"), "{error}");
                }
            }
        }
    }

    #[test]
    fn other_kinds_of_address_are_refused_unquoted() {
        for url in ["", "host=localhost password=zq", "mysql://me:zq@localhost"] {
            let error = parse(url).unwrap_err().to_string();
            assert!(error.contains("postgres://USER") && !error.contains("zq"));
        }
    }
}
