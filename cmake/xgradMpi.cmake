# Defines xgrad::mpi where MPI is found, for xgrad's own build and for an installed copy alike.
if(NOT TARGET xgrad::mpi)
    find_package(MPI QUIET COMPONENTS CXX)
    if(MPI_CXX_FOUND)  # FindMPI makes its target even when it finds nothing
        # Under add_subdirectory, the host's own directories must see it too.
        get_target_property(xgrad_imported xgrad::xgrad IMPORTED)
        if(xgrad_imported)
            add_library(xgrad::mpi INTERFACE IMPORTED)
            target_link_libraries(xgrad::mpi INTERFACE xgrad::xgrad MPI::MPI_CXX)
        else()
            add_library(xgrad_mpi INTERFACE)
            add_library(xgrad::mpi ALIAS xgrad_mpi)
            target_link_libraries(xgrad_mpi INTERFACE xgrad::xgrad MPI::MPI_CXX)
        endif()
    endif()
endif()
