//! Objects that go between the listing and their download.

use serde_json::json;
use slicework_connector::{Context, ErrorKind, Limit, Progress, Report, SourceConfig, config};
use slicework_format::FormatSetup;
use slicework_s3::S3SourceConfig;
use slicework_services::{Proxy, Reply, Request};

const LIMIT: Limit = Limit { records: 1000, bytes: 1 << 20 };

fn answer(request: &Request) -> Reply {
    let refusal = |status, code: &str| Reply::new(status, format!("<Error><Code>{code}</Code></Error>"));
    if request.path.contains("list-type=2") {
        let entry = |key: &str| format!("<Contents><Key>{key}</Key><ETag>1</ETag><Size>5</Size></Contents>");
        let entries = ["deleted", "kept", "replaced"].map(entry).concat();
        Reply::new(200, format!("<ListBucketResult>{entries}</ListBucketResult>"))
    } else if request.path.contains("/deleted") {
        refusal(404, "NoSuchKey")
    } else if request.path.contains("/replaced") {
        refusal(412, "PreconditionFailed")
    } else {
        Reply::new(200, "kept\n")
    }
}

#[tokio::test]
async fn each_object_that_is_gone_leaves_a_gap_and_holds_up_no_other() {
    let store = Proxy::start("", |request| Some(answer(request)));
    let setup = slicework_conformance::setup(slicework_format::build(None, FormatSetup::default()).unwrap());
    let settings = json!({"bucket": "logs", "endpoint": store.endpoint()});
    let source = config::parse::<S3SourceConfig>(&settings).unwrap().build(&setup).unwrap();
    let (slices, report) = (source.plan(1, &[]).await.unwrap(), Report::default());
    let context = Context { slice: 0, memory_bytes: 4 << 20, report: report.clone(), preview: false };
    let mut reader = source.open(&slices[0], Progress::default(), context).await.unwrap();

    let mut records = Vec::new();
    let end = loop {
        match reader.read(LIMIT).await {
            Ok(batch) => {
                let batch = batch.expect("the new version is still to read");
                records.extend(batch.records.iter().flatten().map(<[u8]>::to_vec));
            }
            Err(error) => break error,
        }
    };

    assert_eq!(records, [b"kept".to_vec()]);
    assert!(end.kind == ErrorKind::Transient, "{end:?}");
    let gone = Vec::from_iter(report.condition().gaps.into_iter().map(|gap| gap.from["file"].clone()));
    assert_eq!(gone, [json!("s3://logs/deleted"), json!("s3://logs/replaced")]);
}
