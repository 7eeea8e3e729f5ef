// Gives JavaScript the weak references of Node-API. A handle is the address of a reference, as a number.

#include <stddef.h>
#include <stdint.h>

// Node-API is a stable ABI, so its few functions are declared here and no header needs to be installed.
typedef void *Env, *Value, *Reference, *Call;

int napi_create_double(Env, double, Value *);
int napi_create_function(Env, const char *, size_t, Value (*)(Env, Call), void *, Value *);
int napi_create_object(Env, Value *);
int napi_create_reference(Env, Value, uint32_t, Reference *);
int napi_delete_reference(Env, Reference);
int napi_get_cb_info(Env, Call, size_t *, Value *, Value *, void **);
int napi_get_global(Env, Value *);
int napi_get_reference_value(Env, Reference, Value *);
int napi_get_value_double(Env, Value, double *);
int napi_set_named_property(Env, Value, const char *, Value);

static Value argument(Env env, Call call) {
  size_t count = 1;
  Value value;
  napi_get_cb_info(env, call, &count, &value, NULL, NULL);
  return value;
}

static Reference reference_argument(Env env, Call call) {
  double handle;
  napi_get_value_double(env, argument(env, call), &handle);
  return (Reference)(uintptr_t)handle;
}

static Value open_handle(Env env, Call call) {
  Reference reference;
  Value handle;
  napi_create_reference(env, argument(env, call), 0, &reference);
  napi_create_double(env, (double)(uintptr_t)reference, &handle);
  return handle;
}

static Value handle_target(Env env, Call call) {
  Value target;
  napi_get_reference_value(env, reference_argument(env, call), &target);
  return target;
}

static Value close_handle(Env env, Call call) {
  napi_delete_reference(env, reference_argument(env, call));
  return NULL;
}

static void define(Env env, Value object, const char *name, Value (*body)(Env, Call)) {
  Value function;
  napi_create_function(env, name, SIZE_MAX, body, NULL, &function);
  napi_set_named_property(env, object, name, function);
}

__attribute__((visibility("default"))) void export_weak_handles(Env env, const char *name) {
  Value global, functions;
  napi_create_object(env, &functions);
  define(env, functions, "open", open_handle);
  define(env, functions, "target", handle_target);
  define(env, functions, "close", close_handle);
  napi_get_global(env, &global);
  napi_set_named_property(env, global, name, functions);
}
