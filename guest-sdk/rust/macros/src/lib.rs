//! The `#[handler]` attribute. Use it through `stepwell-sdk`.

use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, ItemFn, parse_macro_input};

/// Exports `async fn(Context, Input) -> Result<Output>` as the component's handler.
///
/// The input may be left out. A crate has one handler, and the type `cdylib`.
#[proc_macro_attribute]
pub fn handler(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    let (signature, name) = (&function.sig, &function.sig.ident);
    let call = match signature.inputs.len() {
        1 => quote!(|context, _: ::stepwell_sdk::__private::IgnoredAny| #name(context)),
        _ => quote!(#name),
    };
    if !arguments.is_empty() || signature.asyncness.is_none() || !(1..=2).contains(&signature.inputs.len()) {
        let message = "write a handler as `#[handler] async fn name(ctx: Context, input: Input) -> Result<Output>`";
        return Error::new_spanned(signature, message).into_compile_error().into();
    }
    quote! {
        #function

        const _: () = {
            use ::stepwell_sdk::__private as sdk;
            struct StepwellHandler;
            impl sdk::Guest for StepwellHandler {
                fn run(text: ::std::string::String) -> ::std::result::Result<::std::string::String, sdk::Failure> {
                    sdk::run(#call, &text)
                }
            }
            sdk::export!(StepwellHandler with_types_in sdk);
        };
    }
    .into()
}
