# What Doxygen sees of a header. Users never spell the instruction set's namespace.
s/ inline namespace XGRAD_ISA \{//
s|^\}\}  // namespace|}  // namespace|
s/\[\[(gnu::|XGRAD_)[^]]*\]\]//
s/^ *friend [a-zA-Z:]*;//

# Of the internals, only `sealed` stays: public classes inherit their members from there.
/^namespace (xg::detail::)?sealed/,/^\}  \/\/ namespace (xg::detail::)?sealed/b
/^namespace (xg::)?detail \{/,/^\}  \/\/ namespace (xg::)?detail/{
    /^(namespace|\}  \/\/ namespace) (xg::)?detail/!s/.*//
}
/^namespace (xg::)?detail::/,/^\}  \/\/ namespace (xg::)?detail::/s/.*//
/^(class|struct) std::/,/;$/s/.*//
