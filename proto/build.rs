use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=rankwise");
    let files = [
        "documents",
        "machines",
        "traffic",
        "placements",
        "rules",
        "networks",
        "access",
        "archive",
        "statistics",
        "steps",
    ]
    .map(|name| format!("rankwise/v1/{name}.proto"));
    let descriptors = protox::compile(files, ["."])?;
    let encoded = prost::Message::encode_to_vec(&descriptors);
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin"), &encoded)?;

    let grpc = std::env::var_os("CARGO_FEATURE_GRPC").is_some();
    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    tonic_prost_build::configure()
        .codec_path("crate::codec::BoundedCodec")
        .btree_map(".")
        .build_client(grpc)
        .build_server(grpc)
        .compile_fds_with_config(descriptors, config)?;
    pbjson_build::Builder::new()
        .register_descriptors(&encoded)?
        .preserve_proto_field_names()
        .emit_fields()
        .btree_map(["."])
        .exclude([".rankwise.v1.Scalar"])
        .build(&[".rankwise"])?;
    Ok(())
}
