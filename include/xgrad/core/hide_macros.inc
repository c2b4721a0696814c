// Sets aside the macros of <windows.h> and <complex.h> that would break us and our dependencies.
#pragma push_macro("min")
#undef min
#pragma push_macro("max")
#undef max
#pragma push_macro("I")
#undef I
