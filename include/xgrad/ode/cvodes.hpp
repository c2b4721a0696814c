// Stiff systems, by the backward differentiation formulas of SUNDIALS's CVODES, version 6 or 7.
#pragma once

#include <xgrad/ode/stepper.hpp>

#include <cvodes/cvodes.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunmatrix/sunmatrix_dense.h>

namespace xg::detail::equations { inline namespace XGRAD_ISA {

/// The further parts of the numbers are its sensitivities, and the integrals its quadratures, so it
/// factors only matrices of n by n.
class Cvodes final : public Stepper {
public:
    Cvodes(const System& system, const OdeOptions& options)
        : system_(system), options_(options), z_(system.size()), slopes_(system.size()) {
        SUNContext context = nullptr;
        check(SUNContext_Create({}, &context));
        context_ = {context, [](SUNContext dead) { SUNContext_Free(&dead); }};
        for (Index part = 0; part < system.parts_used + (system.integrals > 0 ? 1 : 0); ++part) {
            vectors_.emplace_back(
                made(
                    N_VNew_Serial(part < system.parts_used ? system.n : system.integrals, context)),
                N_VDestroy);
            parts_.push_back(vectors_.back().get());
        }
        matrix_ = {made(SUNDenseMatrix(system.n, system.n, context)), SUNMatDestroy};
        solver_ = {made(SUNLinSol_Dense(parts_[0], matrix_.get(), context)), SUNLinSolFree};
        memory_ = {made(CVodeCreate(CV_BDF, context)), [](void* dead) { CVodeFree(&dead); }};
#if SUNDIALS_VERSION_MAJOR >= 7
        check(SUNContext_ClearErrHandlers(context));
#else
        check(CVodeSetErrFile(memory_.get(), nullptr));
#endif
    }

    void start(const double* z) override {
        t_ = 0;
        scatter(z, parts_.data(), 0, std::ssize(parts_));
        if (!std::exchange(has_started_, true)) {
            set_up();
            return;
        }
        check(CVodeReInit(memory_.get(), 0, parts_[0]));
        check(tangents() > 0 ? CVodeSensReInit(memory_.get(), CV_STAGGERED, &parts_[1]) : 0);
        check(system_.integrals > 0 ? CVodeQuadReInit(memory_.get(), parts_.back()) : 0);
    }

    double step(double end) override {
        const double before = t_;
        for (int idle = 0; t_ == before;
             ++idle) {  // it can grow out of steps that are lost in rounding
            if (idle == 100) {
                system_.stall(t_);
            }
            check(CVodeSetStopTime(memory_.get(), end));
            check(CVode(memory_.get(), end, parts_[0], &t_, CV_ONE_STEP));
        }
        piece_.length = t_ - before;
        piece_.coefficients.clear();
        return t_;
    }

    const Piece& piece() override {
        if (!piece_.coefficients.empty()) {
            return piece_;
        }
        void* const memory = memory_.get();
        int order = 0;
        check(CVodeGetLastOrder(memory, &order));
        piece_.origin = t_;
        double factor = 1;
        for (int k = 0; k <= order; factor *= piece_.length / ++k) {
            check(CVodeGetDky(memory, t_, k, parts_[0]));
            check(tangents() > 0 ? CVodeGetSensDky(memory, t_, k, &parts_[1]) : 0);
            check(system_.integrals > 0 ? CVodeGetQuadDky(memory, t_, k, parts_.back()) : 0);
            gather(parts_.data(), 0, std::ssize(parts_));
            for (const double derivative : z_) {
                piece_.coefficients.push_back(factor * derivative);
            }
        }
        return piece_;
    }

private:
    template <class Pointer>
    using Owner = std::shared_ptr<std::remove_pointer_t<Pointer>>;

    int tangents() const { return static_cast<int>(system_.parts_used - 1); }

    void set_up() {
        void* const memory = memory_.get();
        check(CVodeInit(memory, values, t_, parts_[0]));
        check(CVodeSetUserData(memory, this));
        check(CVodeSStolerances(memory, options_.rtol, options_.atol));
        check(CVodeSetLinearSolver(memory, solver_.get(), matrix_.get()));
        check(CVodeSetJacFn(memory, jacobian));
        check(CVodeSetMaxStep(memory, options_.max_step));
        check(CVodeSetMaxHnilWarns(memory, -1));
        check(CVodeSetMaxErrTestFails(memory, 30));
        if (tangents() > 0) {
            Vector atol(tangents(), options_.atol);
            check(CVodeSensInit(memory, tangents(), CV_STAGGERED, sensitivities, &parts_[1]));
            check(CVodeSensSStolerances(memory, options_.rtol, atol.data()));
            check(CVodeSetSensErrCon(memory, SUNTRUE));
        }
        if (system_.integrals > 0) {
            check(CVodeQuadInit(memory, integrands, parts_.back()));
            check(CVodeQuadSStolerances(memory, options_.rtol, options_.atol));
            check(CVodeSetQuadErrCon(memory, SUNTRUE));
        }
    }

    template <class Pointer>
    static Pointer made(Pointer pointer) {
        return pointer != nullptr ? pointer : throw std::bad_alloc();
    }

    void check(int flag) {
        if (error_) {
            std::rethrow_exception(std::exchange(error_, nullptr));
        }
        if (flag < 0) {
            const std::unique_ptr<char, decltype(&std::free)> name(CVodeGetReturnFlagName(flag),
                                                                   std::free);
            system_.give_up(t_, join({"CVODES failed with ", name.get(),
                                      ", as where a solution becomes infinite or NaN, or jumps"}));
        }
    }

    /// Calls `f(element, at)` for the elements of some parts, and their places in a state.
    template <class F>
    void for_each_element(const N_Vector* vectors, Index first, Index count, F f) const {
        for (Index part = first; part < first + count; ++part) {
            double* const elements = N_VGetArrayPointer(vectors[part - first]);
            const bool is_integral = part == system_.parts_used;
            for (Index i = 0; i < (is_integral ? system_.integrals : system_.n); ++i) {
                f(elements[i],
                  is_integral ? system_.n * system_.width + i : i * system_.width + part);
            }
        }
    }

    void gather(const N_Vector* from, Index first, Index count) {
        for_each_element(from, first, count, [&](double element, Index at) { z_[at] = element; });
    }

    /// Returns whether all are finite.
    bool scatter(const double* from, const N_Vector* to, Index first, Index count) const {
        double probe = 0;
        for_each_element(to, first, count,
                         [&](double& element, Index at) { probe += 0 * (element = from[at]); });
        return probe == 0;
    }

    /// No exception may pass through CVODES. A result that is not finite has it try a shorter step.
    template <class F>
    static int guarded(void* data, F is_finite) {
        Cvodes& self = *static_cast<Cvodes*>(data);
        try {
            return is_finite(self) ? 0 : 1;
        } catch (...) {
            self.error_ = std::current_exception();
            return -1;
        }
    }

    static bool all_finite(const double* x, Index count) {
        return std::all_of(x, x + count, [](double element) { return std::isfinite(element); });
    }

    static int values(double t, N_Vector y, N_Vector dy, void* data) {
        return guarded(data, [&](const Cvodes& self) {
            self.system_.values_only(t, N_VGetArrayPointer(y), N_VGetArrayPointer(dy));
            return all_finite(N_VGetArrayPointer(dy), self.system_.n);
        });
    }

    static int jacobian(double t, N_Vector y, N_Vector /*dy*/, SUNMatrix matrix, void* data,
                        N_Vector /*spare*/, N_Vector /*spare*/, N_Vector /*spare*/) {
        return guarded(data, [&](const Cvodes& self) {
            double* const columns = SUNDenseMatrix_Data(matrix);
            self.system_.jacobian(t, N_VGetArrayPointer(y), columns);
            // It only steers Newton's iteration, so an infinite slope, as of √y at 0, can be left
            // out.
            std::replace_if(
                columns, columns + self.system_.n * self.system_.n,
                [](double slope) { return !std::isfinite(slope); }, 0);
            return true;
        });
    }

    static int sensitivities(int count, double t, N_Vector y, N_Vector /*dy*/, N_Vector* s,
                             N_Vector* ds, void* data, N_Vector /*spare*/, N_Vector /*spare*/) {
        return guarded(data, [&](Cvodes& self) {
            self.gather(&y, 0, 1);
            self.gather(s, 1, count);
            self.system_.field(t, self.z_.data(), self.slopes_.data());
            return self.scatter(self.slopes_.data(), ds, 1, count);
        });
    }

    static int integrands(double t, N_Vector y, N_Vector slopes, void* data) {
        return guarded(data, [&](Cvodes& self) {
            self.gather(&y, 0, 1);
            self.system_.field(t, self.z_.data(), self.slopes_.data());
            return self.scatter(self.slopes_.data(), &slopes, self.system_.parts_used, 1);
        });
    }

    const System& system_;
    OdeOptions options_;
    Vector z_;
    Vector slopes_;
    Owner<SUNContext> context_;
    std::vector<Owner<N_Vector>> vectors_;
    std::vector<N_Vector> parts_;
    Owner<SUNMatrix> matrix_;
    Owner<SUNLinearSolver> solver_;
    Owner<void*> memory_;
    bool has_started_ = false;
    double t_ = 0;
    Piece piece_;
    std::exception_ptr error_;
};

}}  // namespace xg::detail::equations::XGRAD_ISA
